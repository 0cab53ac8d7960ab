/* What a call returns, and how to learn why it failed. */
#ifndef PARCELPORT_STATUS_H
#define PARCELPORT_STATUS_H

#if defined(__GNUC__)
#define PP_API __attribute__((visibility("default")))
#else
#define PP_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The values never change. Later releases may add statuses, so treat an unknown status as a
 * failure. */
typedef enum pp_status {
    PP_OK = 0,
    PP_AGAIN = 1,         /* No room now. Nothing was sent: make progress and retry. */
    PP_ERR_ARGUMENT = 2,  /* A null pointer, an unknown rank or peer, an unknown action. */
    PP_ERR_STATE = 3,     /* Not allowed before pp_start, after it, or inside a callback. */
    PP_ERR_CONFIG = 4,    /* A bad setting. */
    PP_ERR_MEMORY = 5,    /* An allocation failed, here or at the destination. */
    PP_ERR_LIMIT = 6,     /* Past a documented limit. */
    PP_ERR_BOOTSTRAP = 7, /* The ranks could not find each other, or do not agree. */
    PP_ERR_PROVIDER = 8,  /* The fabric or the system under it failed. */
    PP_ERR_NO_ACTION = 9, /* The destination has no handler of that name. */
    PP_ERR_ACCESS = 10,   /* Outside a region, against its rights, or after revocation. */
    PP_ERR_REFUSED = 11,  /* The destination declined the parcel, or left a call unanswered. */
    PP_ERR_TIMEOUT = 12,
    PP_ERR_CANCELED = 13,
    PP_ERR_PEER_LOST = 14 /* A rank that the operation needs has ended, or cannot be reached. */
} pp_status;

/* Returns a short, constant description of a status. Never returns NULL. */
PP_API const char *pp_strerror(pp_status status);

/* Returns the error message of this thread's last failure: what failed, with which rank, and what
 * to try. The message is valid until the thread's next failure. Inside a callback that was given a
 * failed status, it describes that failure. */
PP_API const char *pp_last_error(void);

/* The library's version, as "MAJOR.MINOR.PATCH". */
PP_API const char *pp_version(void);

#ifdef __cplusplus
}
#endif
#endif
