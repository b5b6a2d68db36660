"""A program that compiles kernels into the disk cache for the process that started it.

It prints an empty line whenever it is free, and then reads a kernel's module and name.
"""

import sys
from importlib import import_module

from fastens._kernels.compiler import DECLARED


def serve() -> None:
    print(flush=True)
    for line in sys.stdin:
        module, name = line.split()
        import_module(module)
        for kernel in list(DECLARED):
            if kernel.function.__module__ == module and kernel.name == name:
                kernel.compile()
        print(flush=True)


if __name__ == "__main__":
    serve()
