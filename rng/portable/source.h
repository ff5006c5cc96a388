// The words behind a draw. Needs Random123's philox.h.
#pragma once

// Keys are separated by purpose: the purpose is XORed into the key's upper word. Draws use the key as it is.
enum KeyDomain {
  kSeedDomain = 1,
  kFoldDomain,
  kSplitDomain,
  kNameDomain,
  kStepDomain,
  kOrdinalDomain,
  kHostDomain,
  kRetryDomain
};

// In the order of rng::Distribution.
enum DrawKind { kUniformDraw, kNormalDraw, kTruncatedDraw, kIntegerDraw };

struct DrawSource {
  u64 key;
  u64 high;
  u64 offset;
  u64 low;    // integers only
  u64 range;  // integers only
  u32 kind;
  u32 tensorflow;
};

SB_FUNCTION philox4x32_ctr_t philox_block(u64 key, u64 high, u64 index) {
  const philox4x32_ctr_t counter = {{(u32)index, (u32)(index >> 32), (u32)high, (u32)(high >> 32)}};
  const philox4x32_key_t words = {{(u32)key, (u32)(key >> 32)}};
  return philox4x32_R(10, counter, words);
}

// A rejected value is drawn again from the same place under another key, so it never disturbs its neighbours.
SB_FUNCTION philox4x32_ctr_t attempt_block(const struct DrawSource* source, u64 block, u32 attempt) {
  const u64 separator = attempt == 0 ? 0 : ((u64)kRetryDomain << 32) | attempt;
  return philox_block(source->key ^ separator, source->high, source->offset + block);
}
