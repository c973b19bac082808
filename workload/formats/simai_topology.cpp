#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "base/text_lines.h"
#include "workload/formats/foreign_topologies.h"
#include "workload/job/task.h"

namespace echelon {
namespace {

/// Nodes are GPUs, NVSwitches and other switches. There are no NICs: a GPU links straight to its leaf.
class SimaiReader {
 public:
  SimaiReader(std::string_view text, const std::string& file) : lines_(text, file) {}

  Topology read() && {
    const int declared_links = read_nodes();
    while (lines_.next()) read_link();
    if (std::ssize(links_) < declared_links)
      lines_.fail(fmt::format("the file declares {} links and has {}; it may be cut short", declared_links,
                              links_.size()));
    if (std::ssize(links_) > declared_links)
      topology_.diagnostics.add(
          Diagnostic::Kind::interpretation,
          fmt::format("The file declares {} links and has {}; all are used.", declared_links, links_.size()));
    if (lossy_links_ > 0)
      topology_.diagnostics.add(
          Diagnostic::Kind::interpretation,
          fmt::format("Packet loss, which {} have, is not modelled.", counted(lossy_links_, "link")));
    build();
    return std::move(topology_);
  }

 private:
  enum class Kind { gpu, nvswitch, other_switch };

  struct Node {
    Kind kind = Kind::gpu;
    int gpu = 0;
    NodeIndex index = 0;
    int server = -1;  // An NVSwitch's, if it serves just one.
    bool spans_servers = false;
  };

  struct Line {
    int one;  // A GPU, if either is.
    int other;
    Wire wire;
  };

  int read_nodes() {
    lines_.next();
    nodes_.resize(lines_.integer(0, "the node count", 1, 2 * kMostRanks));
    const int count = static_cast<int>(nodes_.size());
    per_server_ = lines_.integer(1, "the GPUs in a server", 1, HostShape::kMostGpus);
    const int nvswitches = lines_.integer(2, "the NVSwitch count", 0, count - 1);
    const int switches = nvswitches + lines_.integer(3, "the switch count", 0, count - 1 - nvswitches);
    const int links = lines_.integer(4, "the link count", 0, Topology::kMostLinks);
    gpus_ = count - switches;
    if (gpus_ > kMostRanks) lines_.fail(fmt::format("the cluster is above the limit of {} GPUs", kMostRanks));
    if (switches > 0 && (!lines_.next() || std::ssize(lines_.words()) != switches))
      lines_.fail(fmt::format("expected a line with the ids of {} switches, and found {}", switches,
                              lines_.words().size()));
    for (int word = 0; word < switches; ++word) {
      Node& node = nodes_[lines_.integer(word, "a switch's id", 0, count - 1)];
      if (node.kind != Kind::gpu) lines_.fail("switch " + quote(lines_.words()[word]) + " is listed twice");
      node.kind = word < nvswitches ? Kind::nvswitch : Kind::other_switch;
    }
    int gpu = 0;
    for (Node& node : nodes_) node.gpu = node.kind == Kind::gpu ? gpu++ : 0;
    return links;
  }

  void read_link() {
    const std::size_t words = lines_.words().size();
    if (words != 4 && words != 5)
      lines_.fail("a link needs two ids, a rate, a delay and a loss, like 0 32 400Gbps 0.0005ms 0");
    const int last = static_cast<int>(nodes_.size()) - 1;
    Line line{lines_.integer(0, "a node's id", 0, last),
              lines_.integer(1, "a node's id", 0, last),
              {lines_.parsed(2, parse_rate), lines_.parsed(3, parse_time)}};
    if (line.one == line.other) lines_.fail("a link needs two different nodes");
    if (words == 5 && lines_.parsed(4, [](std::string_view text) { return parse_share(text, 1); }) > 0)
      ++lossy_links_;
    if (nodes_[line.one].kind > nodes_[line.other].kind) std::swap(line.one, line.other);
    Node& near = nodes_[line.one];
    Node& far = nodes_[line.other];
    const int server = near.gpu / per_server_;
    near.spans_servers = near.spans_servers || near.kind != Kind::gpu;
    far.spans_servers =
        far.spans_servers || near.kind != Kind::gpu || (far.server >= 0 && far.server != server);
    far.server = server;
    links_.push_back(line);
  }

  /// Any other NVSwitch is a part of the network.
  bool is_inside_a_server(const Node& node) const {
    return node.kind == Kind::nvswitch && !node.spans_servers;
  }

  void add_servers() {
    std::vector<std::optional<Wire>> nvlinks(gpus_);
    for (const auto& [one, other, wire] : links_) {
      if (!is_inside_a_server(nodes_[other])) continue;
      std::optional<Wire>& total = nvlinks[nodes_[one].gpu];
      total = {{wire.rate.bits_per_second + (total ? total->rate.bits_per_second : 0)}, wire.latency};
    }
    for (int first = 0; first < gpus_; first += per_server_) {
      const int size = std::min(per_server_, gpus_ - first);
      const auto linked =
          std::count_if(&nvlinks[first], &nvlinks[first] + size, [](const auto& wire) { return wire; });
      if (linked == 0) {
        // With no NVSwitch of their own, these GPUs reach each other like any others.
        for (int gpu = first; gpu < first + size; ++gpu)
          topology_.add_host("gpu" + std::to_string(gpu), {.forwards = false});
        continue;
      }
      if (linked < size) {
        throw InputError({lines_.where().file},
                         fmt::format("only {} of the {} GPUs of server {} have a link to its NVSwitch",
                                     linked, size, first / per_server_));
      }
      topology_.add_host("h" + std::to_string(first / per_server_), {size, size, nvlinks[first], false});
      for (int gpu = first; gpu < first + size; ++gpu) topology_.set_nvlink(gpu, nvlinks[gpu].value());
    }
  }

  void build() {
    add_servers();
    for (std::size_t id = 0; id < nodes_.size(); ++id) {
      Node& node = nodes_[id];
      if (is_inside_a_server(node)) continue;
      node.index = node.kind == Kind::gpu ? topology_.nic_of(node.gpu)
                                          : topology_.add_switch("switch" + std::to_string(id));
    }
    for (const auto& [one, other, wire] : links_) {
      if (!is_inside_a_server(nodes_[other])) topology_.connect(nodes_[one].index, nodes_[other].index, wire);
    }
  }

  TextLines lines_;
  Topology topology_;
  std::vector<Node> nodes_;
  std::vector<Line> links_;
  int gpus_ = 0;
  int per_server_ = 1;
  std::size_t lossy_links_ = 0;
};

}  // namespace

bool is_simai_topology(std::string_view text) {
  TextLines lines(text, "");
  return lines.next() && lines.words().size() >= 5 &&
         std::all_of(lines.words().begin(), lines.words().begin() + 5,
                     [](std::string_view word) { return parse_integer(word); });
}

Topology read_simai_topology(std::string_view text, const std::string& file) {
  return SimaiReader(text, file).read();
}

}  // namespace echelon
