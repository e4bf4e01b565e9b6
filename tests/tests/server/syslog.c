/* Stands in for the C library's syslog, so that a test writes nothing to the machine's own. */

#include <stdarg.h>
#include <stdio.h>

void openlog(const char *ident, int options, int facility) {
    fprintf(stderr, "openlog %s %d\n", ident, facility >> 3);
}

void syslog(int priority, const char *format, ...) {
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "syslog %d %s\n", priority, message);
}
