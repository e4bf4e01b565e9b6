/* Lua's allocation. A few freed blocks of each small size are kept, and the latest is given out
 * first, since the processor still has it. They go on counting toward the memory limit. */

#define BLOCK_STEP 16
#define SMALL_BLOCK_MAX (BLOCK_CLASSES * BLOCK_STEP)
#define SPARE_BYTES_PER_CLASS (8 << 10)

static size_t block_size(size_t wanted) {
  return wanted > SMALL_BLOCK_MAX ? wanted : (wanted + BLOCK_STEP - 1) & -BLOCK_STEP;
}

/* Null unless the size is small. */
static SpareBlocks *spare_blocks(lua_State *L, size_t size) {
  return size - 1 < SMALL_BLOCK_MAX ? &additions(L)->spare[(size - 1) / BLOCK_STEP] : NULL;
}

static inline void *luaM_realloc_(lua_State *L, void *block, size_t old, size_t new) {
  SpareBlocks *spare;
  if (old == 0 && (spare = spare_blocks(L, new)) && spare->first) {
    block = spare->first;
    spare->first = *(void **)block;
    spare->bytes -= block_size(new);
  } else if (new == 0 && (spare = spare_blocks(L, old)) && spare->bytes < SPARE_BYTES_PER_CLASS) {
    *(void **)block = spare->first;
    spare->first = block;
    spare->bytes += block_size(old);
    block = NULL;
  } else if (old != new) {
    block = G(L)->frealloc(G(L)->ud, block, block_size(old), block_size(new));
    if (!block && new > 0) luaD_throw(L, LUA_ERRMEM);
  }
  G(L)->totalbytes += new - old;
  return block;
}

static void *reallocate_array(lua_State *L, void *block, int old, int new, size_t element) {
  return luaM_reallocv(L, block, old, new, element);
}

/* lmem.c's own allocation is renamed, but not the one call there, which comes from this macro. */
#pragma push_macro("luaM_reallocv")
#undef luaM_reallocv
#define luaM_reallocv reallocate_array
#define luaM_realloc_ unused_realloc
#include "lmem.c"
#undef luaM_realloc_
#pragma pop_macro("luaM_reallocv")

/* Comes before the state is closed. */
static void stop_keeping_blocks(lua_State *L) {
  for (size_t size = BLOCK_STEP; size <= SMALL_BLOCK_MAX; size += BLOCK_STEP) {
    SpareBlocks *spare = spare_blocks(L, size);
    while (spare->first) {
      void *block = spare->first;
      spare->first = *(void **)block;
      G(L)->frealloc(G(L)->ud, block, size, 0);
    }
    spare->bytes = SPARE_BYTES_PER_CLASS;
  }
}
