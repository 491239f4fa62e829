"""Joins a chain's operations into fewer layers, so that a signal crosses the caches less often."""

from dataclasses import replace

from legato.inference.kernel.chain import (
    MOST_ADDENDS,
    ChainSignal,
    ChannelSelection,
    Layer,
    in_order,
    readers_of,
)


def fused(result: ChainSignal) -> ChainSignal:
    """The same function of the same inputs."""
    readers = readers_of(in_order(result))
    new: dict[ChainSignal, ChainSignal] = {}
    read_once: set[ChainSignal] = set()
    for old, its_readers in readers.items():
        signal = old
        if isinstance(old, ChannelSelection):
            signal = replace(old, parts=tuple(new[part] for part in old.parts))
        elif isinstance(old, Layer):
            addends, factor = tuple(new[each] for each in old.addends), old.factor and new[old.factor]
            layer = replace(old, source=new[old.source], addends=addends, factor=factor)
            signal = _with_slope(layer) if layer.convolution else _joined(layer, read_once)
        new[old] = signal
        # A leaky ReLU that is left to its readers gives its source all of them.
        if len(its_readers) == 1 and _slope(its_readers[0]) is None:
            read_once.add(signal)
    return new[result]


def _slope(signal: ChainSignal) -> float | None:
    """If the signal is a leaky ReLU and nothing more."""
    if not isinstance(signal, Layer) or signal.activation != "leaky" or not isinstance(signal.alpha, float):
        return None
    alone = (
        not signal.convolution and len(signal.sources) == 1 and signal.scale is None and signal.shift is None
    )
    return signal.alpha if alone and 0 <= signal.alpha <= 1 else None


def _with_slope(layer: Layer) -> Layer:
    """A convolution does the leaky ReLU before it as it reads its source."""
    source, slope = layer.source, _slope(layer.source)
    if slope is None or not layer.convolution or layer.convolution.slope != 1:
        return layer
    return replace(layer, source=source.sources[0], convolution=replace(layer.convolution, slope=slope))


def _joined(layer: Layer, read_once: set[ChainSignal]) -> Layer:
    """Leave a layer's work to one of its terms that nobody else reads."""
    terms = [layer.source, *layer.addends]
    for term in reversed(terms):
        if isinstance(term, Layer) and term in read_once and not term.factor and not term.has_activation:
            addends = (*term.addends, *(other for other in terms if other is not term))
            too_much = term.convolution and (layer.factor or (addends and term.convolution.stride > 1))
            if len(addends) <= MOST_ADDENDS and not too_much:
                return replace(layer, source=term.source, convolution=term.convolution, addends=addends)
    return layer
