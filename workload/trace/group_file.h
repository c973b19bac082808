#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace echelon {

/// Ranks by group name. An empty list stands for every rank.
using GroupTable = std::map<std::string, std::vector<int>>;

/// "0.0" and "0" name one group.
std::string plain_group_name(std::string name);

/// From a JSON object of rank lists. Throws InputError.
GroupTable read_group_file(std::string_view text, const std::string& file);

/// From the list of `pg_name` and `ranks` that PyTorch prints into a node's inputs. Empty if it has none.
GroupTable read_group_list(std::string_view inputs);

}  // namespace echelon
