#pragma once

// What a scheduler asks of a shared limit, and what that limit's thread tells it.

#include <memory>

#include "scheduler_lock.hpp"

namespace taskgate::detail {

/// Makes every start in the tree take a slot of `limit`. Throws what its `attach` throws.
void attach_shared_limit(scheduler& tree, std::shared_ptr<shared_limit> limit);

/// Tells the limit how many tasks could start but for it, and what they would cost.
void ask_for_shared_slots(const scheduler_lock& lock) noexcept;

}  // namespace taskgate::detail
