#include "tests/standin/host_layout.h"

#include <fmt/core.h>

#include <algorithm>

#include "tests/standin/gpu.h"

namespace echelon::standin {
namespace {

constexpr int kFirstNicBus = 0x60, kFirstSwitchBus = 0xa0, kNvSwitchBus = 0xf0;

std::string pci_element(int bus, const char* kind, const std::string& inside) {
  return fmt::format(
      "<pci busid=\"{}\" class=\"{}\" vendor=\"0x1\" device=\"0x1\" subsystem_vendor=\"0x1\" "
      "subsystem_device=\"0x1\" link_speed=\"16.0 GT/s PCIe\" link_width=\"16\">\n{}</pci>\n",
      pci_address(bus), kind, inside);
}

std::string gpu_element(int gpu) {
  return pci_element(kFirstGpuBus + gpu, "0x030200",
                     fmt::format("<gpu dev=\"{}\" sm=\"80\" gdr=\"1\">\n"
                                 "<nvlink target=\"{}\" count=\"2\" tclass=\"0x068000\"/>\n</gpu>\n",
                                 gpu, pci_address(kNvSwitchBus)));
}

}  // namespace

std::vector<std::string> HostLayout::port_names(int host) const {
  std::vector<std::string> names(static_cast<std::size_t>(nics) * ports);
  for (std::size_t port = 0; port < names.size(); ++port)
    names[port] = fmt::format("rxe{}", host * names.size() + port);
  return names;
}

std::string HostLayout::xml(int host) const {
  const std::vector<std::string> names = port_names(host);
  const int switches = std::max(nics, 1);
  std::string all;
  for (int index = 0; index < switches; ++index) {
    std::string below, nets;
    for (int gpu = 0; gpu < gpus; ++gpu) below += gpu * switches / gpus == index ? gpu_element(gpu) : "";
    for (int port = 0; port < ports && nics > 0; ++port)
      nets += fmt::format("<net name=\"{}\"/>\n", names[index * ports + port]);
    if (nics > 0) below += pci_element(kFirstNicBus + index, "0x020700", "<nic>\n" + nets + "</nic>\n");
    all += pci_element(kFirstSwitchBus + index, "0x060400", below);
  }
  return "<system version=\"1\">\n<cpu numaid=\"0\" affinity=\"ffffffff\" arch=\"x86_64\" "
         "vendor=\"AuthenticAMD\" familyid=\"175\" modelid=\"1\">\n" +
         all + "</cpu>\n</system>\n";
}

}  // namespace echelon::standin
