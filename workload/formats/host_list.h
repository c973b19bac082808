#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace echelon {

/// The names in one of Slurm's lists, such as "login,r[1-2]n[001-016,020]". Zero padding is kept.
/// Throws InputError, with no place, for a malformed list or one of more than `most` names.
std::vector<std::string> expand_host_list(std::string_view list, std::size_t most);

}  // namespace echelon
