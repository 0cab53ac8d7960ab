/* Lines for stderr, at the level that the `log` setting asks for. */
#ifndef PPI_LOG_H
#define PPI_LOG_H

enum ppi_log_level { PPI_LOG_OFF, PPI_LOG_ERROR, PPI_LOG_WARN, PPI_LOG_INFO, PPI_LOG_DEBUG };

/* By level, then NULL. */
extern const char *const ppi_log_level_names[];

struct ppi_log {
    enum ppi_log_level level;
    int rank; /* -1 while unknown. */
};

void ppi_log(const struct ppi_log *log, enum ppi_log_level level, const char *format, ...)
    __attribute__((format(printf, 3, 4), cold));

#endif
