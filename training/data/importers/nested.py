"""Records, lists and tuples inside cells, as plain columns such as `head.rotation.x`."""

import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_TUPLE = re.compile(r"[(\[][-+.\deE ]+(,[-+.\deE ]+){1,3}[)\]]")
_UNITY = re.compile(r"\((-?\d\.\d{5}(, |\)))+|\((-?\d\.\d\d(, |\)))+")


def flatten(cells: pa.Table, enough: Callable[[list[str]], object]) -> pa.Table:
    """Lists of up to four numbers become columns. Others become rows, until there are `enough`."""
    if any(pa.types.is_struct(kind) for kind in cells.schema.types):
        return flatten(cells.flatten(), enough)
    listed = [field.name for field in cells.schema if type(field.type) in _LISTS]
    sizes = {name: pc.list_value_length(cells[name]) for name in listed}
    for name, size in sizes.items():
        if (most := pc.max(size).as_py() or 0) <= 4 and not cells[name].type.value_type.num_fields:
            return flatten(_spread(cells, name, cells[name], most), enough)
    if not sizes or enough([name for name in cells.column_names if name not in sizes]):
        return cells
    longest = max(sizes, key=lambda name: pc.sum(sizes[name]).as_py() or 0)
    # Records may be listed under each viewer or device, and numbers under each field.
    groups = {longest: {name: name for name in sizes if sizes[name].equals(sizes[longest])}}
    if pa.types.is_struct((kind := cells[longest].type).value_type):
        groups = {name: {longest: name} for name in sizes if cells[name].type == kind}
    tables = []
    for key, lists in groups.items():
        outer = pc.list_parent_indices(cells[key])
        rows = {name: cells[name].take(outer) for name in cells.column_names if name not in sizes}
        rows |= {name: pc.list_flatten(cells[source]) for name, source in lists.items()}
        rows |= {"list": pa.repeat(key, len(outer))} if len(groups) > 1 else {}
        tables.append(pa.table(rows))
    return flatten(pa.concat_tables(tables), enough)


def split_tuples(cells: pa.Table) -> tuple[pa.Table, dict[str, str | None]]:
    """Also gives the new columns, with the axes that the way they were printed implies."""
    axes: dict[str, str | None] = {}
    for name, column in zip(cells.column_names, cells.columns, strict=True):
        texts = [cell.strip() for cell in column[:50].to_pylist() if isinstance(cell, str)]
        if found := list(filter(_TUPLE.fullmatch, texts)):
            lists = pc.split_pattern(pc.utf8_trim(column, "()[] "), ",")
            cells = _spread(cells, name, lists, found[0].count(",") + 1)
            unity = all(map(_UNITY.fullmatch, found))
            axes |= {f"{name}.{part}": "unity" if unity else None for part in "xyzw"}
    return cells, axes


def _spread(cells: pa.Table, name: str, lists: pa.ChunkedArray, size: int) -> pa.Table:
    padded = pc.list_slice(lists, 0, 4, return_fixed_size_list=True)
    for index, part in enumerate("xyzw"[:size]):
        cells = cells.append_column(f"{name}.{part}", pc.list_element(padded, index))
    return cells.drop_columns(name)
