"""Reading a `TokenIdFile` from compiled kernels."""

from typing import NamedTuple

from fastw2v.corpus.token_id_file import TokenIdFile
from fastw2v.jit.compile import jit_methods
from fastw2v.jit.simd.threads import pread


@jit_methods
class TokenIdReader(NamedTuple):
    descriptor: int
    first: int  # the global index of the file's first entry; nonzero for a shard
    stop: int

    def read_entries(self, start: int, stop: int, target: int) -> bool:
        """Copy entries `start` to `stop` to the address `target`; return False if a read fails."""
        size, position, copied = 4 * (stop - start), 4 * (start - self.first), 0
        while copied < size:
            read_size = pread(self.descriptor, target + copied, size - copied, position + copied)
            if read_size <= 0:
                return False
            copied += read_size
        return True


def create_token_id_reader(id_file: TokenIdFile, first: int = 0) -> TokenIdReader:
    return TokenIdReader(id_file.fileno(), first, first + id_file.length)
