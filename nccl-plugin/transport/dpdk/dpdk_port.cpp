#include <rte_dev.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <mutex>
#include <utility>

#include "nccl-plugin/transport/dpdk/af_packet.h"
#include "nccl-plugin/transport/dpdk/eal.h"

namespace echelon::plugin {
namespace {

constexpr std::uint16_t kReceiveRing = 2048;
/// Short, since nothing overtakes in it.
constexpr std::uint16_t kTransmitRing = 512;

std::mutex& set_up_mutex() {
  static std::mutex& mutex = *new std::mutex;
  return mutex;
}

void check_dpdk(int code, const std::string& action) {
  if (code < 0) throw dpdk_error(action, code);
}

class DpdkPort final : public FramePort {
 public:
  void open(const PortRequest& request) {
    static int opened = 0;
    const std::lock_guard lock(set_up_mutex());
    start_eal(request);
    const std::string number = std::to_string(opened++);
    receive_ring = request.device == nullptr && request.mtu > 2000 ? kReceiveRing / 4 : kReceiveRing;
    const std::string device = request.device != nullptr ? request.device
                                                         : "net_af_packet_echelon" + number + "," +
                                                               af_packet_arguments(request, receive_ring);
    const std::set<int> earlier = packet_sockets();
    probe(device, request.device == nullptr
                      ? std::string(request.interface) + " by af_packet (which needs CAP_NET_RAW)"
                      : device +
                            " (no other rank may use it; a ConnectX must keep its kernel driver, "
                            "mlx5_core, while most other NICs must be bound to vfio-pci)");
    for (const int socket : packet_sockets()) {
      if (!earlier.contains(socket) && device.starts_with("net_af_packet"))
        may_fall_behind_ = !tune_packet_socket(packet_socket_ = socket, request.udp_port);
    }
    configure(request.mtu, "echelon" + number);
  }

  ~DpdkPort() override {
    const std::lock_guard lock(set_up_mutex());
    rte_pktmbuf_free_bulk(received_.data(), received_count_);
    rte_pktmbuf_free_bulk(outgoing_.data(), allocated_);
    if (device_ != nullptr) {
      rte_eth_dev_stop(id_);
      rte_eth_dev_close(id_);
      rte_dev_remove(device_);
    }
    rte_mempool_free(pool_);
  }

  std::span<const Frame> receive() override {
    rte_pktmbuf_free_bulk(received_.data(), received_count_);
    received_count_ = rte_eth_rx_burst(id_, 0, received_.data(), kBurst);
    for (std::size_t i = 0; i < received_count_; ++i)
      frames_[i] = {rte_pktmbuf_mtod(received_[i], const std::byte*), rte_pktmbuf_data_len(received_[i])};
    has_heard_ = has_heard_ || received_count_ > 0;
    return std::span(frames_).first(received_count_);
  }

  bool has_room() override {
    if (filled_ == kBurst) transmit();
    if (filled_ == allocated_ && allocated_ < kBurst &&
        rte_pktmbuf_alloc_bulk(pool_, &outgoing_[allocated_], kBurst - allocated_) == 0)
      allocated_ = kBurst;
    return filled_ < allocated_;
  }

  std::byte* add(std::size_t size) override {
    return reinterpret_cast<std::byte*>(rte_pktmbuf_append(outgoing_[filled_++], size));
  }

  void transmit() override {
    if (std::exchange(has_heard_, false) && filled_ == 0 && may_fall_behind_) resume_sending(packet_socket_);
    if (filled_ == 0) return;
    const std::size_t sent = rte_eth_tx_burst(id_, 0, outgoing_.data(), filled_);
    std::shift_left(outgoing_.begin(), outgoing_.begin() + allocated_, static_cast<std::ptrdiff_t>(sent));
    filled_ -= sent;
    allocated_ -= sent;
  }

 private:
  void probe(const std::string& device, const std::string& description) {
    const int code = rte_dev_probe(device.c_str());
    rte_dev_iterator matches{};
    if (code != -EEXIST) check_dpdk(code, "open " + description);
    check_dpdk(rte_eth_iterator_init(&matches, device.substr(0, device.find(',')).c_str()),
               "open " + description);
    id_ = rte_eth_iterator_next(&matches);
    rte_eth_iterator_cleanup(&matches);
    check_dpdk(rte_eth_dev_info_get(id_, &info_), "open " + description);
    device_ = info_.device;
  }

  void configure(int mtu, const std::string& pool_name) {
    // af_packet copies from and to rings of its own, and claims an MTU that it does not keep to.
    const bool is_af_packet = packet_socket_ >= 0;
    rte_eth_conf configuration{};
    configuration.rxmode.mtu = is_af_packet ? RTE_ETHER_MTU : mtu;
    check_dpdk(rte_eth_dev_configure(id_, 1, 1, &configuration), "configure the port (see ECHELON_DPDK_MTU)");
    std::uint16_t receives = kReceiveRing;
    std::uint16_t transmits = kTransmitRing;
    check_dpdk(rte_eth_dev_adjust_nb_rx_tx_desc(id_, &receives, &transmits), "size the port's rings");
    receive_ring = std::min<std::uint32_t>(receive_ring, receives);

    // No caches for cores: NCCL's threads are not DPDK's, and take turns at the port.
    constexpr int kLargestMtu = 9000;
    const int node = rte_eth_dev_socket_id(id_);
    pool_ = rte_pktmbuf_pool_create(
        pool_name.c_str(), (is_af_packet ? 0 : receives + transmits) + 8 * kBurst - 1, 0, 0,
        RTE_PKTMBUF_HEADROOM + af_packet_frame_bytes(is_af_packet ? kLargestMtu : mtu), node);
    check_dpdk(pool_ != nullptr ? 0 : -rte_errno, "allocate packet buffers (are there enough huge pages?)");
    check_dpdk(rte_eth_rx_queue_setup(id_, 0, receives, node, nullptr, pool_), "set up the receive queue");
    check_dpdk(rte_eth_tx_queue_setup(id_, 0, transmits, node, nullptr), "set up the transmit queue");
    check_dpdk(rte_eth_dev_start(id_), "start the port");

    rte_ether_addr address{};
    check_dpdk(rte_eth_macaddr_get(id_, &address), "read the port's address");
    std::ranges::copy(address.addr_bytes, mac.begin());
    if (rte_eth_link link{};
        rte_eth_link_get(id_, &link) == 0 && link.link_speed != RTE_ETH_SPEED_NUM_UNKNOWN)
      megabits = link.link_speed;
  }

  std::uint16_t id_ = 0;
  rte_eth_dev_info info_{};
  rte_device* device_ = nullptr;
  rte_mempool* pool_ = nullptr;
  int packet_socket_ = -1;
  bool may_fall_behind_ = false;
  bool has_heard_ = false;

  std::array<rte_mbuf*, kBurst> received_{};
  std::array<Frame, kBurst> frames_;
  std::size_t received_count_ = 0;
  std::array<rte_mbuf*, kBurst> outgoing_{};
  std::size_t filled_ = 0;
  std::size_t allocated_ = 0;
};

}  // namespace

extern "C" __attribute__((visibility("default"))) FramePort* echelon_open_port_v1(
    const PortRequest& request) noexcept {
  try {
    auto port = std::make_unique<DpdkPort>();
    port->open(request);
    return port.release();
  } catch (const std::exception& error) {
    std::snprintf(request.error.data(), request.error.size(), "%s", error.what());
    return nullptr;
  }
}

}  // namespace echelon::plugin
