// Dense indices with a type each, so that passing a node where a tensor belongs fails to compile,
// and the two containers that they index.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "core/base/cancellation.h"

namespace shardplan {

// Default-constructed, it refers to nothing and sorts before every valid index.
template <typename Tag>
class Index {
 public:
  constexpr Index() = default;
  constexpr explicit Index(int64_t value) : value_(static_cast<int32_t>(value)) {}

  constexpr int32_t value() const { return value_; }
  constexpr bool valid() const { return value_ >= 0; }
  constexpr auto operator<=>(const Index&) const = default;

 private:
  int32_t value_ = -1;
};

// The indices from 0 up to a count, or back down, for a range-based loop.
template <typename Id>
class IndexRange {
 public:
  struct Iterator {
    Id operator*() const { return Id(at); }
    void operator++() { at += step; }
    bool operator==(const Iterator&) const = default;
    int32_t at;
    int32_t step;
  };

  explicit IndexRange(int32_t count, bool descending = false)
      : count_(count), descending_(descending) {}
  IndexRange reversed() const { return IndexRange(count_, !descending_); }
  Iterator begin() const {
    constexpr int32_t kLongPass = 1 << 14;
    if (count_ >= kLongPass) [[unlikely]] {
      UnwindIfCancelled();
    }
    return descending_ ? Iterator{count_ - 1, -1} : Iterator{0, 1};
  }
  Iterator end() const { return descending_ ? Iterator{-1, -1} : Iterator{count_, 1}; }

 private:
  int32_t count_;
  bool descending_;
};

// One value for each index.
template <typename Id, typename T>
class Table {
 public:
  Table() = default;
  explicit Table(size_t size, const T& value = T()) : values_(size, value) {}

  decltype(auto) operator[](Id id) { return values_[id.value()]; }
  decltype(auto) operator[](Id id) const { return values_[id.value()]; }
  int32_t size() const { return static_cast<int32_t>(values_.size()); }
  IndexRange<Id> ids() const { return IndexRange<Id>(size()); }
  auto begin() const { return values_.begin(); }
  auto end() const { return values_.end(); }
  void Reserve(size_t size) { values_.reserve(size); }
  Id Add(T value) {
    values_.push_back(std::move(value));
    return Id(size() - 1);
  }

 private:
  std::vector<T> values_;
};

// One list for each index, in one allocation. Built in order: `Add` the items, then `Close`.
template <typename Id, typename T>
class Lists {
 public:
  // The lists of `size` indices, from a function that calls its argument with each (index, item).
  // The function runs twice; items keep their order.
  template <typename ForEachPair>
  static Lists Collect(int32_t size, const ForEachPair& for_each_pair) {
    Lists lists;
    lists.starts_.assign(size + 2, 0);
    for_each_pair([&](Id id, const T&) { ++lists.starts_[id.value() + 2]; });
    for (int32_t i = 0; i < size; ++i) lists.starts_[i + 2] += lists.starts_[i + 1];
    lists.items_.resize(lists.starts_.back());
    for_each_pair(
        [&](Id id, const T& item) { lists.items_[lists.starts_[id.value() + 1]++] = item; });
    lists.starts_.pop_back();
    return lists;
  }

  // For each of `size` items, the indices whose lists hold it.
  Lists<T, Id> Inverted(int32_t size) const {
    return Lists<T, Id>::Collect(size, [&](const auto& emit) {
      for (const Id id : ids()) {
        for (const T& item : (*this)[id]) emit(item, id);
      }
    });
  }

  std::span<const T> operator[](Id id) const {
    return {items_.data() + starts_[id.value()], items_.data() + starts_[id.value() + 1]};
  }
  int32_t size() const { return static_cast<int32_t>(starts_.size()) - 1; }
  int64_t item_count() const { return static_cast<int64_t>(items_.size()); }
  IndexRange<Id> ids() const { return IndexRange<Id>(size()); }
  void Add(const T& item) { items_.push_back(item); }
  void Close() { starts_.push_back(static_cast<int32_t>(items_.size())); }

 private:
  std::vector<int32_t> starts_ = {0};
  std::vector<T> items_;
};

}  // namespace shardplan
