#pragma once

#include <string_view>

namespace echelon::plugin {

// What a peer can send. A connection may fail for it; nothing else may go wrong.

/// Greetings at a listener, NCCL's handle, and a verbs introduction.
void fuzz_set_up(std::string_view input);
void fuzz_tcp_replies(std::string_view input);
void fuzz_tcp_chunks(std::string_view input);
/// Frames for both ends of a connection, raw or with the right secret.
void fuzz_packets(std::string_view input);

}  // namespace echelon::plugin
