"""Reads the trees that XDL's TDM builds: records as in its sample files, of keys and values."""

from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from zoo.core.errors import InputError
from zoo.core.files import PathLike, local_files
from zoo.data.formats import xdl_pb2
from zoo.data.formats.xdl_messages import read_records
from zoo.vectors.tree import Tree

_MESSAGES: Any = xdl_pb2
_MOST_LEAVES_PER_ITEM = 64  # Empty leaves take memory too.


def read_xdl_tree(path: PathLike) -> Tree:
    pairs, is_whole = [], False
    for number, record in read_records(local_files([path])[0], _MESSAGES.TreeRecord):
        is_whole = record.key == b".tree_meta"
        if not record.key.startswith(b"Part_"):
            continue
        try:
            part = _MESSAGES.TreePart.FromString(record.value)
        except DecodeError as error:
            raise InputError(f"{path}, record {number}: damaged ({error})") from None
        pairs += [(leaf.id, leaf.code) for leaf in part.leaves]
    if not (pairs and is_whole):
        raise InputError(f"{path} is cut short, or is not a tree of XDL's")
    ids, codes = np.array(sorted(pairs), np.int64).T
    depth = max((int(codes.max()) + 1).bit_length() - 1, 1)
    if 1 << depth > max(_MOST_LEAVES_PER_ITEM * len(ids), 1 << 16):
        raise InputError(f"{path}: {depth} levels are too many for {len(ids):,} items")
    leaves = codes + 1 - (1 << depth)
    if leaves.min() < 0 or min(len(np.unique(one)) for one in (ids, leaves)) < len(ids):
        raise InputError(f"{path}: each item needs one leaf of its own, and all at one level")
    return Tree(ids, leaves, depth)
