/* Close-on-fork for descriptors. Close-on-exec does not help with a child that never calls exec,
 * and such a child's copy of a socket would hide the parent's death from the peer. */
#pragma once

/* From now on, fork closes the descriptor in the child. */
void ppi_hide_from_children(int fd);
/* Closes a hidden descriptor. A plain close would leave its number marked. */
void ppi_close_hidden(int fd);
/* Only removes the mark, for a descriptor that another library is about to close. */
void ppi_forget_hidden(int fd);
