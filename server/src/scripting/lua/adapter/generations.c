/* Frees what scripts have left, between their runs, while it is still in the processor's cache.
 *
 * Lua's collector is held at the end of its marking, so old objects stay marked, and its own
 * barriers note each store of a new object into one. Marking from those and from the stack then
 * finds every new object that lives. The other new ones are freed, and the survivors are old.
 *
 * That is a state from which Lua's collector can go on, as it does once memory has doubled. It
 * alone frees old objects. The generations are formed again when its cycle is over. */

#define luaC_step plain_step
#define luaC_fullgc plain_fullgc
#include "lgc.c"
#undef luaC_step
#undef luaC_fullgc

/* What runs may allocate between two collections. */
#define YOUNG_BYTES (16 << 10)

static void luaC_step(lua_State *L) {
  additions(L)->has_generations = 0;
  plain_step(L);
}

static void luaC_fullgc(lua_State *L) {
  additions(L)->has_generations = 0;
  plain_fullgc(L);
}

/* The marking that ends one of Lua's cycles. Gives the bytes that it went through. */
static size_t finish_marking(lua_State *L) {
  global_State *g = G(L);
  remarkupvals(g);
  markmt(g);
  size_t bytes = propagateall(g);
  GCObject **postponed[] = {&g->weak, &g->grayagain};
  for (int at = 0; at < 2; at++) {
    g->gray = *postponed[at];
    *postponed[at] = NULL;
    bytes += propagateall(g);
  }
  cleartable(g->weak);
  return bytes;
}

static void sweep_young(lua_State *L) {
  global_State *g = G(L);
  Additions *added = additions(L);
  for (GCObject **link = &g->rootgc, *object; (object = *link) != added->newest_old;) {
    if (iswhite(object)) {
      *link = object->gch.next;
      freeobj(L, object);
    } else {
      link = &object->gch.next;
    }
  }
  /* From the newest, which is likely to be the first in its chain. */
  for (int at = added->young_string_count; at-- > 0;) {
    GCObject *string = obj2gco(added->young_strings[at]);
    if (!iswhite(string) || testbit(string->gch.marked, FIXEDBIT)) continue;
    GCObject **link = &g->strt.hash[lmod(string->ts.tsv.hash, g->strt.size)];
    while (*link != string) link = &(*link)->gch.next;
    *link = string->gch.next;
    freeobj(L, string);
  }
}

int ebbcache_young_are_many(lua_State *L) {
  if (!additions(L)->has_generations) return G(L)->gcstate == GCSpause;
  return G(L)->totalbytes >= additions(L)->collect_young_at;
}

/* There must be no userdata, since this runs no finalizers. */
void ebbcache_collect_young(lua_State *L) {
  global_State *g = G(L);
  Additions *added = additions(L);
  size_t marked_bytes = 0;
  if (added->has_generations) {
    marked_bytes = finish_marking(L);
    sweep_young(L);
  } else if (g->gcstate == GCSpause) {
    markroot(L);
    finish_marking(L);
  } else {
    return;
  }
  added->has_generations = 1;
  added->newest_old = g->rootgc;
  added->young_string_count = 0;
  memset(added->recent_strings, 0, sizeof added->recent_strings);
  /* An old table that changes is gone through whole, so a large one makes collections rarer. */
  added->collect_young_at = g->totalbytes + YOUNG_BYTES + marked_bytes;
}
