/* Interning. Lua's hash samples 32 bytes, so similar strings would share one chain. */

static TString *unused_newlstr(lua_State *L, const char *bytes, size_t len);
#define luaS_newlstr unused_newlstr
#include "lstring.c"
#undef luaS_newlstr

/* Up to this length the hash is the one that Redis has, so that `pairs` and `cjson.encode` go
 * through names, UUIDs and digests in the same order. It takes a byte at a time. */
#define SHORT_STRING_MAX 40

static unsigned hash_string(lua_State *L, const char *bytes, size_t len) {
  if (len > SHORT_STRING_MAX) return additions(L)->hash_long_string(bytes, len);
  unsigned hash = len;
  while (len > 0) hash ^= (hash << 5) + (hash >> 2) + (unsigned char)bytes[--len];
  return hash;
}

static TString *intern(lua_State *L, const char *bytes, size_t len) {
  unsigned hash = hash_string(L, bytes, len);
  GCObject *link = G(L)->strt.hash[lmod(hash, G(L)->strt.size)];
  while (link && (link->ts.tsv.hash != hash || link->ts.tsv.len != len ||
                  memcmp(bytes, getstr(&link->ts), len) != 0))
    link = link->gch.next;
  if (link) {
    /* The collector may have been about to sweep it. */
    if (isdead(G(L), link)) changewhite(link);
    return &link->ts;
  }
  TString *string = newlstr(L, bytes, len, hash);
  Additions *added = additions(L);
  /* One that is not listed waits for Lua's own collector. */
  if (added->young_string_count < YOUNG_STRINGS_MAX)
    added->young_strings[added->young_string_count++] = string;
  return string;
}

static uint64_t word_at(const char *bytes) {
  uint64_t word;
  memcpy(&word, bytes, sizeof word);
  return word;
}

/* Scripts make the same names again and again, so the latest are found without the slow hash. */
static TString *luaS_newlstr(lua_State *L, const char *bytes, size_t len) {
  Additions *added = additions(L);
  if (len < sizeof(uint64_t) || len > SHORT_STRING_MAX || !added->has_generations)
    return intern(L, bytes, len);
  uint64_t ends = word_at(bytes) * 31 + word_at(bytes + len - sizeof(uint64_t));
  size_t place = ends * 0x9E3779B97F4A7C15 >> (64 - RECENT_STRINGS_LOG2);
  TString **recent = &added->recent_strings[place];
  if (!*recent || (*recent)->tsv.len != len || memcmp(bytes, getstr(*recent), len) != 0)
    *recent = intern(L, bytes, len);
  return *recent;
}
