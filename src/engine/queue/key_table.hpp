#pragma once

#include <bit>
#include <cstddef>
#include <new>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "key_queue.hpp"

namespace taskgate::detail {

/// A gate's keys, hashed. Unlike in `std::unordered_map` an insertion cannot fail: without memory
/// for more buckets, the chains only grow longer. It also shrinks.
class key_table {
public:
    [[nodiscard]] std::size_t size() const noexcept { return size_; }

    /// Null if there is none.
    [[nodiscard]] key_queue* find(std::string_view text, std::size_t hash) noexcept {
        key_queue* key = bucket_for(hash);
        while (key != nullptr && (key->hash != hash || key->text != text)) {
            key = key->next_in_bucket;
        }
        return key;
    }

    void insert(key_queue& key) noexcept {
        ++size_;
        if (size_ > buckets().size() && size_ > keys_in_one_chain) try_rehash(4 * size_);
        link(key);
    }

    void erase(key_queue& key) noexcept {
        key_queue** at = &bucket_for(key.hash);
        while (*at != &key) at = &(*at)->next_in_bucket;
        *at = key.next_in_bucket;
        if (--size_ < many_.size() / 64) try_rehash(4 * size_);
    }

    /// `visit` may neither insert nor erase.
    template <class Visit>
    void for_each(Visit visit) {
        for (key_queue* key : buckets()) {
            for (; key != nullptr; key = key->next_in_bucket) visit(*key);
        }
    }

private:
    static constexpr std::size_t keys_in_one_chain = 8;

    [[nodiscard]] std::span<key_queue*> buckets() noexcept {
        return many_.empty() ? std::span{&only_, 1} : std::span{many_};
    }
    [[nodiscard]] key_queue*& bucket_for(std::size_t hash) noexcept {
        return buckets()[hash & (buckets().size() - 1)];
    }
    void link(key_queue& key) noexcept {
        key.next_in_bucket = std::exchange(bucket_for(key.hash), &key);
    }

    void try_rehash(std::size_t least) noexcept {
        std::vector<key_queue*> old;
        try {
            if (least > 0) old.resize(std::bit_floor(least));
        } catch (const std::bad_alloc&) {
            return;
        }
        old.swap(many_);
        const auto move_chain = [this](key_queue* key) {
            while (key != nullptr) link(*std::exchange(key, key->next_in_bucket));
        };
        move_chain(std::exchange(only_, nullptr));
        for (key_queue* chain : old) move_chain(chain);
    }

    /// A power of two of them, or none while `only_` is the one bucket.
    std::vector<key_queue*> many_;
    key_queue* only_ = nullptr;
    std::size_t size_ = 0;
};

}  // namespace taskgate::detail
