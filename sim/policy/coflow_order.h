#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace echelon {

/// What a coflow or an EchelonFlow has left to send. Times are in seconds.
struct Backlog {
  struct Piece {
    std::uint32_t link;
    double seconds;       ///< At the link's full rate.
    double ideal_finish;  ///< From now.
  };

  std::span<const Piece> pieces;  ///< By ideal finish. A link may appear more than once.
  double tardiness = -std::numeric_limits<double>::infinity();  ///< Of the members that have finished.
};

/// Orders groups of flows by one of three published rules.
class CoflowOrder {
 public:
  enum class Rule {
    smallest_bottleneck,  ///< Varys (Chowdhury et al., SIGCOMM 2014).
    primal_dual,          ///< Sincronia's bottleneck-select-scale-iterate (Agarwal et al., SIGCOMM 2018).
    least_tardiness       ///< EchelonFlow: Varys, with a lower bound on tardiness for the bottleneck.
  };

  CoflowOrder(Rule rule, std::size_t links) : rule_(rule), load_(links), users_(links) {}

  /// The group's time on its bottleneck, or under least_tardiness its bound. Lower goes first.
  double key_of(const Backlog& backlog);

  struct Place {
    std::uint32_t backlog;
    double key;  ///< Ascending, and on the scale of key_of(), so that a latecomer can be slotted in.
  };
  /// First to last.
  std::vector<Place> order(std::span<const Backlog> backlogs);

 private:
  struct User {
    std::uint32_t backlog;
    double seconds;
  };

  void reorder_from_the_back(std::span<const Backlog> backlogs, std::vector<Place>& places);

  Rule rule_;
  std::vector<double> load_;  // By link. These two are empty between calls.
  std::vector<std::vector<User>> users_;
};

}  // namespace echelon
