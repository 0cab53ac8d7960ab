/* Intrusive, circular, doubly linked lists. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A list's head, or an item's node. A node that is on no list points to itself. */
struct ppi_list {
    struct ppi_list *next, *previous;
};

#define PPI_OWNER(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Iterates over items whose first member is their node. The body may remove `item`, but no
 * other. */
// NOLINTBEGIN(bugprone-macro-parentheses): `type` and `item` form a declaration.
#define PPI_EACH(type, item, list)                        \
    for (type *item = ppi_list_first(list), *item##_next; \
         item && (item##_next = ppi_list_after(list, item), true); item = item##_next)
/* As PPI_EACH, for items whose node is the given member. */
#define PPI_EACH_BY(type, item, list, member)                                                     \
    for (type *item = ppi_list_item(ppi_list_first(list), offsetof(type, member)), *item##_next;  \
         item && (item##_next =                                                                   \
                      ppi_list_item(ppi_list_after(list, &item->member), offsetof(type, member)), \
                 true);                                                                           \
         item = item##_next)
// NOLINTEND(bugprone-macro-parentheses)

static inline void *ppi_list_item(void *node, size_t offset)
{
    return node ? (char *)node - offset : NULL;
}

static inline void ppi_list_init(struct ppi_list *list)
{
    list->next = list->previous = list;
}

/* Initializes each of the given lists or nodes. */
#define PPI_INIT_LISTS(...) ppi_init_lists((struct ppi_list *[]){__VA_ARGS__, NULL})
static inline void ppi_init_lists(struct ppi_list *const *lists)
{
    for (; *lists; lists++)
        ppi_list_init(*lists);
}

static inline bool ppi_list_is_empty(const struct ppi_list *list)
{
    return list->next == list;
}

static inline bool ppi_is_listed(const struct ppi_list *node)
{
    return node->next != node;
}

/* The next four functions return a node, or NULL if there is none. */
static inline void *ppi_list_after(const struct ppi_list *list, const void *node)
{
    struct ppi_list *next = ((const struct ppi_list *)node)->next;
    return next == list ? NULL : next;
}

static inline void *ppi_list_first(const struct ppi_list *list)
{
    return ppi_list_after(list, list);
}

static inline void *ppi_list_last(const struct ppi_list *list)
{
    return ppi_list_is_empty(list) ? NULL : list->previous;
}

static inline void *ppi_list_pop(struct ppi_list *list)
{
    struct ppi_list *first = ppi_list_first(list);
    if (first) {
        list->next = first->next;
        list->next->previous = list;
        ppi_list_init(first);
    }
    return first;
}

static inline void ppi_list_append(struct ppi_list *list, struct ppi_list *node)
{
    struct ppi_list *last = list->previous;
    *node = (struct ppi_list){.next = list, .previous = last};
    /* The analyser loses track of a list once a node has been unlinked through its neighbours. */
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference,clang-analyzer-unix.Malloc)
    last->next = node;
    list->previous = node;
}

static inline void ppi_list_prepend(struct ppi_list *list, struct ppi_list *node)
{
    ppi_list_append(list->next, node);
}

/* Appends the node, unless the node is already in a list. */
static inline void ppi_list_add_once(struct ppi_list *list, struct ppi_list *node)
{
    if (!ppi_is_listed(node))
        ppi_list_append(list, node);
}

/* Does nothing to a node that is on no list. */
static inline void ppi_list_remove(struct ppi_list *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
    ppi_list_init(node);
}

/* Moves a node to the end of `list`, from whichever list it is on. */
static inline void ppi_list_move(struct ppi_list *list, struct ppi_list *node)
{
    ppi_list_remove(node);
    ppi_list_append(list, node);
}

/* Moves all of `from` to the front of `to`. */
static inline void ppi_list_splice(struct ppi_list *to, struct ppi_list *from)
{
    if (ppi_list_is_empty(from))
        return;
    from->previous->next = to->next;
    to->next->previous = from->previous;
    to->next = from->next;
    to->next->previous = to;
    ppi_list_init(from);
}
