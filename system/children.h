/* Descriptors that a child of fork must not hold. Close-on-exec does nothing about a child that
 * runs on, whose copy of a socket would hide its parent's death from the other end. */
#ifndef PPI_CHILDREN_H
#define PPI_CHILDREN_H

/* From now on, fork closes it in the child. */
void ppi_hide_from_children(int fd);
/* The only way to close such a descriptor. */
void ppi_close_hidden(int fd);
/* But for one that a library is about to close. */
void ppi_forget_hidden(int fd);

#endif
