"""Records, lists and tuples inside cells, as plain columns such as `head.rotation.x`."""

import re

import pyarrow as pa
import pyarrow.compute as pc

_TUPLE = re.compile(r"[(\[][-+.\deE ]+(,[-+.\deE ]+){1,3}[)\]]")
_UNITY = re.compile(r"\((-?\d\.\d{5}(, |\)))+|\((-?\d\.\d\d(, |\)))+")


def flatten(cells: pa.Table) -> pa.Table:
    """Lists of up to four numbers become columns, and the longest other lists become rows."""
    if any(pa.types.is_struct(kind) for kind in cells.schema.types):
        return flatten(cells.flatten())
    sizes = {f.name: pc.list_value_length(cells[f.name]) for f in cells.schema if _is_list(f.type)}
    for name, size in sizes.items():
        if (most := pc.max(size).as_py() or 0) <= 4 and not cells[name].type.value_type.num_fields:
            return flatten(_spread(cells, name, cells[name], most))
    if not sizes:
        return cells
    longest = max(sizes, key=lambda name: pc.sum(sizes[name]).as_py() or 0)
    # Records may be listed under each viewer or device, and numbers under each field.
    groups = {longest: {name: name for name in sizes if sizes[name].equals(sizes[longest])}}
    if pa.types.is_struct((kind := cells[longest].type).value_type):
        groups = {name: {longest: name} for name in sizes if cells[name].type == kind}
    tables = []
    for key, lists in groups.items():
        rows = cells.append_column(f"{longest} key", pa.repeat(key, len(cells)))
        rows = rows.drop_columns(list(sizes)).take(pc.list_parent_indices(cells[key]))
        for name, source in lists.items():
            rows = rows.append_column(name, pc.list_flatten(cells[source]))
        tables.append(rows)
    return flatten(pa.concat_tables(tables))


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


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)
