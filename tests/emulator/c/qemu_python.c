// A program that starts the aarch64 Python under ROOT in qemu, under this program's own name.
//
// `sys.executable` is then this program, so that workers start without a binfmt handler.
#include <string.h>
#include <unistd.h>

int main(int count, char **given) {
    char *qemu[] = {"qemu-aarch64", "-cpu", "neoverse-n1", "-L",
                    ROOT,           "-0",   given[0],      ROOT "/usr/bin/python3.11"};
    size_t length = sizeof qemu / sizeof *qemu;
    char *arguments[length + count];
    memcpy(arguments, qemu, sizeof qemu);
    memcpy(arguments + length, given + 1, count * sizeof *given);  // With the closing null.
    return execvp(qemu[0], arguments);
}
