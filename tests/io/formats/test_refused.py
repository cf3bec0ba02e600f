"""Formats that are not read are named, and the way out that each message gives works."""

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlwt
import zarr
from deltalake import write_deltalake
from support import triples

from gridfactor import InputError

FRAME = pd.DataFrame({"user": [0, 1], "item": [1, 0], "rating": [3, 4]})
ENTRIES = [(0, 1, 3), (1, 0, 4)]
MATRIX = np.array([[0, 3.0], [4, 0]])


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def follow_advice(path, named):
    with pytest.raises(InputError, match=named) as refusal:
        triples(path)
    modules = {"anndata": anndata, "numpy": np, "pandas": pd, "polars": pl, "zarr": zarr}
    exec(str(refusal.value).partition("in Python: ")[2], modules | {"NAME": "x"})


def test_xlsx():
    FRAME.to_excel("a.xlsx", index=False)
    follow_advice("a.xlsx", "Excel")
    assert triples("data.csv") == ENTRIES


def test_xls():
    book = xlwt.Workbook()
    sheet = book.add_sheet("ratings")
    for i, row in enumerate([FRAME.columns, *ENTRIES]):
        for j, value in enumerate(row):
            sheet.write(i, j, value)
    book.save("a.xls")
    follow_advice("a.xls", "Excel")
    assert triples("data.csv") == ENTRIES


@pytest.mark.parametrize("how", [{"orient": "records"}, {"indent": 2}], ids=["list", "indented"])
def test_one_json_document(how):
    FRAME.to_json("a.json", **how)
    follow_advice("a.json", "JSON")
    assert triples("data.csv") == ENTRIES


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("member", [None, "x"])
def test_zarr(version, member):
    zarr.save_array("a.zarr", MATRIX, path=member, zarr_format=version)
    follow_advice("a.zarr", "Zarr")
    assert triples("data.npy") == ENTRIES


def test_anndata_as_zarr():
    anndata.AnnData(MATRIX).write_zarr("a.zarr")
    follow_advice("a.zarr", "Zarr")
    assert triples("data.h5ad") == [("0", "1", 3), ("1", "0", 4)]


@pytest.mark.parametrize("path", ["lake/table", "lake", "lake/table/user=0", "lake/*/*/*.parquet"])
def test_delta_lake_however_its_files_are_reached(path):
    write_deltalake("lake/table", FRAME.assign(rating=9), partition_by="user")
    write_deltalake("lake/table", FRAME, partition_by="user", mode="overwrite")
    follow_advice(path, "Delta Lake")
    assert sorted(triples("data.parquet")) == ENTRIES


def test_frostt_needs_its_modes_chosen(tmp_path):
    (tmp_path / "a.tns").write_text("1 2 1000 3.0\n2 1 1037 4.0\n")
    with pytest.raises(InputError, match=r"FROSTT.*--columns 0,1,3"):
        triples("a.tns")
    assert triples("a.tns", columns=(0, 1, 3)) == [(1, 2, 3), (2, 1, 4)]
