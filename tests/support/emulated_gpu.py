"""A stand-in for engines/cuda/device.py that runs the kernels' own source on NumPy.

A value that differs between lanes is an array of 32, so a warp runs in lockstep, and warps run
one after another. Out-of-bounds or misaligned accesses, reads of unwritten local memory and
branches on which the lanes disagree all raise errors.
"""

import bisect
from types import SimpleNamespace

import numpy as np

from fastw2v.engines.cuda.device import Kernel
from fastw2v.jit.cuda.compile import WARP_SIZE, get_parameter_types


class Lanes(np.ndarray):
    """Has the value semantics of a number: `+=` makes a new array."""

    __iadd__, __isub__ = np.ndarray.__add__, np.ndarray.__sub__

    def __ixor__(self, other):
        return self ^ other

    def __bool__(self):
        values = self.view(np.ndarray)
        assert (values == values[0]).all(), "the lanes diverge"
        return bool(values[0])


LANE = np.arange(WARP_SIZE).view(Lanes)


def broadcast(value):
    return value if np.ndim(value) else np.full(WARP_SIZE, value).view(Lanes)


class Pointer:
    def __init__(self, address, values):
        self.address, self.values = address, values

    def __getitem__(self, index):
        assert np.asarray(index).min() >= 0
        value = self.values[index]
        value = value if value.dtype.kind == "f" else value.astype(np.int64)
        return value.view(Lanes) if value.ndim else value


class LocalArray(dict):
    def __init__(self, shape, dtype):
        self._shape = np.atleast_1d(shape).tolist()
        if len(self._shape) == 2:
            self.update({row: LocalArray(shape[1], dtype) for row in range(shape[0])})

    def __getitem__(self, index):
        if type(index) is tuple:
            return dict.__getitem__(self, index[0])[index[1]]
        return dict.__getitem__(self, index)

    def __setitem__(self, index, value):
        if type(index) is tuple:
            dict.__getitem__(self, index[0])[index[1]] = value
        else:
            assert 0 <= index < self._shape[0] and value.dtype == np.float32
            dict.__setitem__(self, index, value)


def make_cast(dtype, result_dtype):
    def cast(value):
        if np.ndim(value):
            return value.astype(dtype).astype(result_dtype).view(Lanes)
        return result_dtype(dtype(value))

    return staticmethod(cast)


class EmulatedWarp:
    """The interface of jit/cuda/warp.py. As in Numba, integer arithmetic has 64 bits."""

    float32 = make_cast(np.float32, np.float32)
    int32, int64 = make_cast(np.int32, np.int64), make_cast(np.int64, np.int64)
    exp2, log2, reciprocal = np.exp2, np.log2, np.reciprocal
    local = SimpleNamespace(array=LocalArray)
    shared = SimpleNamespace(array=lambda shape, _: np.full(shape, np.nan, np.float32).view(Lanes))

    def __init__(self, device):
        self._device, self.index = device, 0

    def device_function(self, function):
        return function

    def get_lane(self):
        return LANE

    def get_warp_index(self):
        return self.index

    def shuffle(self, value, source_lane):
        return broadcast(value)[source_lane]

    def shuffle_xor(self, value, lane_mask):
        return broadcast(value)[LANE ^ lane_mask]

    def ballot(self, condition):
        return int(np.packbits(broadcast(condition), bitorder="little").view("<u4")[0])

    def count_bits(self, mask):
        return self.int64(np.bitwise_count(mask))

    def select(self, condition, if_true, if_false):
        result = np.where(condition, if_true, if_false)
        return result.view(Lanes) if result.ndim else result[()]

    def store_if(self, condition, pointer, index, value):
        indices = broadcast(index)[condition]
        assert np.all(np.asarray(indices) >= 0)
        pointer.values[indices] = broadcast(value)[condition]

    def atomic_add_if(self, condition, pointer, index, value):
        np.add.at(pointer.values, broadcast(index)[condition], broadcast(value)[condition])

    def fetch_increment(self, counter):
        counter.values[0] += 1
        return counter[0] - 1

    def get_address(self, pointer):
        return pointer.address

    def offset_address(self, address, index, stride):
        assert index >= 0
        return address + index * stride

    def _locate_floats(self, condition, address, width):
        addresses = np.asarray(address[condition])
        assert not (addresses % (4 * width)).any(), "misaligned address"
        floats = self._device.get_memory(addresses[0]).view(np.float32)
        return floats, (addresses - addresses[0]) // 4

    def load_scalar_if(self, condition, address, values, index, width=1):
        floats, offsets = self._locate_floats(condition, address, width)
        for column in range(width):
            values[index + column] = np.zeros(WARP_SIZE, np.float32).view(Lanes)
            values[index + column][condition] = floats[offsets + column]

    def load_vector_if(self, *arguments):
        self.load_scalar_if(*arguments, width=4)

    def add_scalar_if(self, condition, address, values, index, width=1):
        floats, offsets = self._locate_floats(condition, address, width)
        for column in range(width):
            floats[offsets + column] += values[index + column][condition]

    def add_vector_if(self, *arguments):
        assert self._device.capability >= (9, 0)
        self.add_scalar_if(*arguments, width=4)


class EmulatedDevice:
    name = "an emulated GPU"

    def __init__(self, capability=(9, 0), free_bytes=1 << 30):
        self.capability, self._free_bytes = capability, free_bytes
        self._addresses, self._allocations, self._warp = [], [], EmulatedWarp(self)

    def create_context(self):
        pass

    def get_free_bytes(self):
        return self._free_bytes

    def allocate(self, byte_count):
        assert 0 < byte_count <= self._free_bytes
        self._free_bytes -= byte_count
        self._addresses.append((len(self._addresses) + 1) << 40)
        self._allocations.append(np.full(byte_count, 0x7F, np.uint8))  # huge ids and floats
        return self._addresses[-1]

    def get_memory(self, address):
        """The bytes from `address` to the end of its allocation."""
        index = bisect.bisect_right(self._addresses, address) - 1
        return self._allocations[index][address - self._addresses[index] :]

    def upload(self, address, array):
        self.get_memory(address)[: array.nbytes] = np.frombuffer(array.data.cast("B"), np.uint8)

    def download(self, address, array):
        array.data.cast("B")[:] = self.get_memory(address)[: array.nbytes]

    def load_kernel(self, builder, *constants):
        function = builder(self._warp, *constants)
        return Kernel(function, get_parameter_types(function), max_resident_warps=2)

    def launch(self, kernel, warp_count, arguments):
        values = {}
        for name, type_name in kernel.parameter_types.items():
            if type_name.endswith("*"):
                memory = self.get_memory(arguments[name])
                values[name] = Pointer(arguments[name], memory.view(type_name[:-1]))
            else:
                values[name] = getattr(self._warp, type_name)(arguments[name])
        with np.errstate(all="ignore"):
            for self._warp.index in range(warp_count):
                kernel.function(**values)

    def close(self):
        self._addresses, self._allocations = [], []
