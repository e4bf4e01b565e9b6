/* A disk that the tests control, for LD_PRELOAD. $DISK names a folder.
 *
 * While it has a file called slow-sync or slow-write, that call on an increment does not return,
 * and a file called stalled appears.
 * With bad-sync, an increment's sync fails; with full, no room can be reserved.
 *
 * While it has a file called trace, each step is added to that once it is done:
 *   file INODE BYTES               so much is synced; the file is linked into $DISK under its inode
 *   synced FOLDER INODE=NAME ...   a folder is synced, with these files
 *   names FOLDER INODE=NAME ...    its files after a rename or a removal
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *in_disk(char *path, const char *name) {
    snprintf(path, PATH_MAX, "%s/%s", getenv("DISK"), name);
    return path;
}

static int is_set(const char *name) {
    char path[PATH_MAX];
    return access(in_disk(path, name), F_OK) == 0;
}

static void stall_while(const char *name) {
    char path[PATH_MAX];
    while (is_set(name)) {
        close(open(in_disk(path, "stalled"), O_WRONLY | O_CREAT, 0600));
        usleep(2000);
    }
}

static const char *path_of(char *path, int fd) {
    char link[40];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t len = readlink(link, path, PATH_MAX - 1);
    path[len < 0 ? 0 : len] = 0;
    return path;
}

static int is_increment(int fd) {
    char path[PATH_MAX];
    return strstr(path_of(path, fd), ".incr") != NULL;
}

static void trace(const char *line) {
    char path[PATH_MAX];
    int fd = open(in_disk(path, "trace"), O_WRONLY | O_APPEND);
    syscall(SYS_write, fd, line, strlen(line));
    close(fd);
}

static void keep(const char *path, ino_t inode) {
    char name[40], kept[PATH_MAX];
    snprintf(name, sizeof name, "%lu", (unsigned long)inode);
    link(path, in_disk(kept, name));
}

static void list(char *line, const char *kind, const char *folder) {
    char *end = line + sprintf(line, "%s %s", kind, folder), path[2 * PATH_MAX];
    DIR *entries = opendir(folder);
    for (struct dirent *entry; (entry = readdir(entries));) {
        struct stat file;
        snprintf(path, sizeof path, "%s/%s", folder, entry->d_name);
        if (stat(path, &file) == 0 && S_ISREG(file.st_mode)) {
            keep(path, file.st_ino);
            end += sprintf(end, " %lu=%s", (unsigned long)file.st_ino, entry->d_name);
        }
    }
    closedir(entries);
    strcpy(end, "\n");
}

/* Nothing reaches the real disk, which would only slow the tests down. */
int fsync(int fd) {
    char line[16384], path[PATH_MAX];
    struct stat file;
    fstat(fd, &file);
    if (is_increment(fd)) {
        stall_while("slow-sync");
        if (is_set("bad-sync")) return errno = EIO, -1;
    }
    if (!is_set("trace")) return 0;
    if (S_ISDIR(file.st_mode)) {
        list(line, "synced", path_of(path, fd));
    } else {
        keep(path_of(path, fd), file.st_ino);
        sprintf(line, "file %lu %ld\n", (unsigned long)file.st_ino, (long)file.st_size);
    }
    /* Lets writes come between any two steps. */
    usleep(is_increment(fd) ? 1000 : 5000);
    trace(line);
    return 0;
}

int fdatasync(int fd) { return fsync(fd); }

ssize_t write(int fd, const void *bytes, size_t len) {
    if (is_set("slow-write") && is_increment(fd)) stall_while("slow-write");
    return syscall(SYS_write, fd, bytes, len);
}

int fallocate(int fd, int mode, off_t offset, off_t len) {
    return is_set("full") ? (errno = ENOSPC, -1) : 0;
}

static int renamed(int outcome, const char *path) {
    char line[16384], folder[PATH_MAX];
    if (outcome == 0 && is_set("trace") && strrchr(strcpy(folder, path), '/')) {
        *strrchr(folder, '/') = 0;
        list(line, "names", folder);
        trace(line);
    }
    return outcome;
}

int rename(const char *from, const char *to) {
    return renamed(renameat(AT_FDCWD, from, AT_FDCWD, to), to);
}

int unlink(const char *path) { return renamed(unlinkat(AT_FDCWD, path, 0), path); }
