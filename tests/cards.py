"""Pretend GPUs. Tensors stay on the CPU, but each bears a card's name, and CUDA's rules are enforced on them."""

import torch
from accelerate.hooks import AlignDevicesHook, add_hook_to_module
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

CPU = torch.device("cpu")
_INDEXING = {"__getitem__", "__setitem__", "index_put", "index_put_"}
_ACROSS = {"copy_", "grad", "_has_compatible_shallow_copy_type"}


def card_of(tensor):
    return tensor.__dict__.get("card", CPU)


def _is_device(value):
    return isinstance(value, torch.device) or (isinstance(value, str) and value.startswith(("cuda", "cpu")))


def _named(device):
    device = torch.device(device)
    return torch.device("cuda", device.index or 0) if device.type == "cuda" else device


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class Cards(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(function, "__name__", "")
        if name == "__get__" and function.__self__.__name__ == "device":
            return card_of(args[0])
        given = _tensors((args, kwargs))
        if name in ("numpy", "__array__") and card_of(args[0]) != CPU:
            raise TypeError("can't convert a cuda tensor to numpy")
        asked = [_named(leaf) for leaf in tree_leaves((args, kwargs)) if _is_device(leaf)] if name != "device" else []
        if name in ("to", "type_as") and given[1:]:
            asked = [card_of(given[1])]
        asked = [CPU] if name == "cpu" else asked
        if not asked and name not in _ACROSS:
            self._require_one(name, args, given)
        if name != "device":
            args, kwargs = tree_map(lambda leaf: CPU if _is_device(leaf) else leaf, (args, kwargs))
        result = function(*args, **kwargs)
        if name == "grad":
            for found, of in zip(result, _tensors(args[1]), strict=True):
                found.card = card_of(of)
            return result
        card = next(iter(asked or [card_of(one) for one in given if card_of(one) != CPU]), CPU)
        if asked and any(result is one and card_of(one) != card for one in given):
            result = result.clone()
        for tensor in _tensors(tuple(result) if isinstance(result, tuple) else result):
            if not any(tensor is one for one in given):
                tensor.card = card
        return result

    @staticmethod
    def _require_one(name, args, given):
        """But a single number may come from the CPU, and so may an index, and what is assigned to a slice."""
        if name in _INDEXING:
            indices = _tensors(args[1])
            given = [args[0], *(one for one in indices if card_of(one) != CPU)]
            if args[2:] and isinstance(args[2], torch.Tensor) and (indices or name != "__setitem__"):
                given += [args[2]] if args[2].ndim else []
        elif any(one.ndim or card_of(one) != CPU for one in given):
            given = [one for one in given if one.ndim or card_of(one) != CPU]
        if len(cards := set(map(card_of, given))) > 1:
            raise RuntimeError(f"{name} expected all tensors to be on the same device, but found {cards}")


def place(network, count):
    """On one card, or with the later half of a Llama on a second, as `device_map="auto"` would."""
    inner, places = network.model, {}
    parts = [inner.embed_tokens, inner.rotary_emb, *inner.layers, inner.norm, network.lm_head]
    for number, part in enumerate(parts):
        places[number] = card = torch.device("cuda", count * number // len(parts))
        if count > 1:
            add_hook_to_module(part, hook := AlignDevicesHook(CPU))
            hook.execution_device = card
        for tensor in (*part.parameters(), *part.buffers()):
            tensor.card = card
    if count > 1:
        add_hook_to_module(network, AlignDevicesHook(io_same_device=True))
        network.hf_device_map = places
    return network
