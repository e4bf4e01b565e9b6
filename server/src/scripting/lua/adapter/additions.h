/* What is kept for each Lua state beyond Lua's own. It is the start of `Shared` in shared.rs, to
 * which the allocator's pointer leads. All but the first field begin as zeros. */

#define ADDITIONS_WORDS 2048

#define BLOCK_CLASSES 16
#define RECENT_STRINGS_LOG2 8
#define YOUNG_STRINGS_MAX 1700

typedef struct {
  /* Each block begins with the address of the next. */
  void *first;
  size_t bytes;
} SpareBlocks;

typedef struct {
  unsigned (*hash_long_string)(const char *bytes, size_t len);
  /* Whether Lua's own collector has been still since the last collection of the young. The rest
   * of the fields, but for `spare`, mean nothing otherwise. */
  int has_generations;
  int young_string_count;
  /* Lua lists its objects from the newest. Strings are not in that list. */
  GCObject *newest_old;
  lu_mem collect_young_at;
  SpareBlocks spare[BLOCK_CLASSES];
  TString *recent_strings[1 << RECENT_STRINGS_LOG2];
  TString *young_strings[YOUNG_STRINGS_MAX];
} Additions;

_Static_assert(sizeof(Additions) <= (1 + ADDITIONS_WORDS) * sizeof(void *), "Shared has room");

static Additions *additions(lua_State *L) { return G(L)->ud; }
