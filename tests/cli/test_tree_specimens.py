import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from rovebench import (
    STANDARD_1,
    Embeddings,
    InferenceSettings,
    InputError,
    TraitMatrix,
    estimate_tree,
    evaluate,
    format_newick,
    read_embeddings,
    read_tree,
    write_embeddings,
)
from rovebench.phylo.posterior.summaries import clade_names
from rovebench.scores.records import ResultRecord
from tests.traits.simulated import photographed, species

NJ = ("--engine", "nj", "--resamples", 3)
BY_DISTANCE = InferenceSettings(engine="nj")
_TREE, _MATRIX = species(6, traits=200, seed=5)  # no branch is short
NAMES = tuple(f"Genus{letter}_alba" for letter in "abcdef")
TREE = _TREE.renamed(dict(zip(_MATRIX.taxa, NAMES, strict=True)))
# Each species has two males and two females, from both sides.
NAMED = replace(
    photographed(TraitMatrix(NAMES, _MATRIX.values), specimens=4, noise=0.05),
    columns={"sex": np.tile(["male"] * 4 + ["F"] * 4, 6)},
)
# The first specimen of the first, second and last species has lost its name.
_LOST = {"S0": "indet.", "S4": "indet.", "S20": "Genusf sp."}
PARTLY_NAMED = replace(NAMED, labels=tuple(map(_LOST.get, NAMED.specimens, NAMED.labels)))
REST = NAMED.take([specimen not in _LOST for specimen in NAMED.specimens])
PLACED = [("S20", [NAMES[5]]), ("S0", [NAMES[0]]), ("S4", [NAMES[1]])]


@pytest.fixture
def tree(cli, tmp_path):
    def run(embeddings, *flags):
        write_embeddings(embeddings, tmp_path / "in.npz")
        return cli("tree", tmp_path / "in.npz", "--out", tmp_path / "out", *flags)

    return run


def saved(tree, path):
    path.write_text(format_newick(tree))
    return path


def placed(summary):
    return [(each["specimen"], each["branches"][0]["taxa"]) for each in summary["placements"]]


class TestSexes:
    def test_averaging_them_is_said(self, tree, tmp_path):
        result = tree(NAMED, *NJ, "--json")
        counts = [result.json[name] for name in ("photos", "specimens", "views")]
        assert counts == [48, 24, ["dorsal", "ventral"]]
        (note,) = result.json["notes"]
        assert "averaged in 6 of 6 species" in note
        assert "--by sex" in " ".join(result.stderr.split())
        assert note in (tmp_path / "out/report.html").read_text()

    def test_where_gives_the_tree_of_those_rows_alone(self, tree, tmp_path):
        summary = tree(NAMED, *NJ, "--where", "sex=female", "--json").json
        assert (summary["where"], summary["notes"]) == ({"sex": ["female"]}, [])
        chosen = (tmp_path / "out/tree.nwk").read_text()
        tree(NAMED.take(np.arange(48) % 8 >= 4), *NJ)
        assert (tmp_path / "out/tree.nwk").read_text() == chosen

    def test_by_makes_a_tip_of_each_and_the_reference_follows(self, tree, tmp_path):
        reference = saved(TREE, tmp_path / "reference.nwk")
        flags = ["--by", "sex", "--reference", reference, "--outgroup", NAMES[0], "--json"]
        summary = tree(NAMED, *NJ, *flags).json
        pairs = [(f"{name}_female", f"{name}_male") for name in NAMES]
        assert summary["species_of_tips"] == {tip: tip[:11] for pair in pairs for tip in pair}
        assert (summary["outgroup"], summary["notes"]) == (list(pairs[0]), [])
        assert set(pairs) < set(clade_names(read_tree(tmp_path / "out/tree.nwk")))
        # Six species, and the three splits among them.
        assert "<b>9 of 9</b> reference clades" in (tmp_path / "out/report.html").read_text()

    def test_each_sex_of_a_new_species_is_placed(self, tree, tmp_path):
        known = saved(TREE.pruned(NAMES[1:]), tmp_path / "known.nwk")
        summary = tree(NAMED, "--by", "sex", "--known-tree", known, "--json").json
        new = [each["species"] for each in summary["placements"]]
        assert new == [f"{NAMES[0]}_female", f"{NAMES[0]}_male"]
        assert (len(summary["taxa"]), summary["unused_leaves"]) == (12, [])

    def test_values_that_look_like_authors_or_are_blank_stay_apart(self):
        places = ["St. John", "St. Paul", "", "st._paul"]
        labels = tuple(name.replace("_", " ") for name in NAMED.labels)
        data = replace(NAMED, labels=labels, columns={"place": np.tile(places, 6).repeat(2)})
        assert len(estimate_tree(data, BY_DISTANCE, by="place", resamples=0).tree.taxa) == 18

    def test_views_can_be_tips(self):
        assert len(estimate_tree(NAMED, BY_DISTANCE, by="view", resamples=2).tree.taxa) == 12


class TestUndetermined:
    def test_they_have_no_part_in_the_tree_and_are_each_placed(self, tree, tmp_path):
        alone = tree(REST, *NJ, "--json").json
        summary = tree(PARTLY_NAMED, *NJ, "--json").json
        assert (summary["taxa"], summary["clades"]) == (alone["taxa"], alone["clades"])
        assert (summary["undetermined"], placed(summary)) == (["S0", "S4", "S20"], PLACED)
        assert "Placed 3 undetermined specimens" in tree(PARTLY_NAMED, *NJ).stdout

    def test_they_join_a_known_tree_even_by_its_genera(self, tree, tmp_path):
        genera = saved(TREE.renamed({name: name[:6] for name in NAMES}), tmp_path / "known.nwk")
        summary = tree(PARTLY_NAMED, "--known-tree", genera, "--json").json
        assert placed(summary) == PLACED
        assert (NAMES[0], "indet._S0") in clade_names(read_tree(tmp_path / "out/tree.nwk"))

    def test_one_in_a_view_of_its_own_is_named_and_left_out(self):
        data = replace(PARTLY_NAMED, views=("label", "label", *NAMED.views[2:]))
        estimate = estimate_tree(data, BY_DISTANCE, resamples=0)
        assert [each.specimen for each in estimate.placements] == ["S20", "S4"]
        assert estimate.selection.notes[-1].endswith("one of their views: S0.")

    def test_they_are_in_no_score(self, cli, tmp_path):
        write_embeddings(PARTLY_NAMED, tmp_path / "all.npz")
        write_embeddings(REST, tmp_path / "rest.npz")
        found, alone = (cli("evaluate", tmp_path / f, "--json") for f in ("all.npz", "rest.npz"))
        assert found.json == alone.json | {"undetermined": ["S0", "S4", "S20"]}
        assert "S0, S4, S20" in " ".join(found.stderr.split())
        result = evaluate(PARTLY_NAMED, None, protocol=STANDARD_1)
        stored = ResultRecord.of(result, "standard-1", PARTLY_NAMED).model_dump_json()
        again = ResultRecord.model_validate_json(stored).result()
        assert again.undetermined == ("S0", "S4", "S20")
        assert again.scores == {name: alone.json[name] for name in result.scores}


def test_evaluate_scores_other_specimens_beside_the_old_score(cli, tmp_path):
    vectors = np.array([0, 1, 20, 21, 10, 11, 90], dtype=float)[:, None]
    known = {"specimens": tuple("wwxxyyz"), "columns": {"sex": tuple("mmmmffm")}}
    write_embeddings(Embeddings(vectors, tuple("aaaabbc"), **known), tmp_path / "a.npz")
    scores = cli("evaluate", tmp_path / "a.npz", "--json").json
    assert (scores["recall_at_1"], scores["recall_at_1_other_specimens"]) == (1, 0)
    assert (scores["queries_without_match"], scores["queries_without_other_specimen"]) == (1, 3)
    males = cli("evaluate", tmp_path / "a.npz", "--where", "sex=male", "--json").json
    assert males["recall_at_1_other_specimens"] == 1


def test_species_that_no_view_links_are_refused_by_name():
    views = ("lateral",) * 8 + NAMED.views[8:]
    with pytest.raises(InputError, match=rf"{NAMES[0]} \(lateral\).*--where view="):
        estimate_tree(replace(NAMED, views=views), BY_DISTANCE)


def test_a_lacking_view_is_said():
    data = NAMED.take([0, 2, 4, 6, *range(8, 48)])
    estimate = estimate_tree(data, BY_DISTANCE, where={"sex": "male"}, resamples=2)
    assert estimate.selection.notes[0].endswith(f"{NAMES[0]} (no ventral).")


def test_a_matrix_has_no_columns_to_choose_by():
    with pytest.raises(InputError, match="Leave out --where"):
        estimate_tree(_MATRIX, by="sex")


class TestPhotos:
    @pytest.fixture
    def manifest(self, tmp_path):
        rng, rows = np.random.default_rng(0), [["file", "species", "catalogNumber", "view", "sex"]]
        for number, name in enumerate([*np.repeat(NAMES[:4], 2), ""]):
            pixels = rng.integers(0, 256, (32, 32, 3), dtype=np.uint8)
            for view, side in [("dorsal", pixels), ("ventral", pixels[:, ::-1])]:
                Image.fromarray(side).save(tmp_path / f"{number}{view}.png")
                rows.append([f"{number}{view}.png", name, f"N{number}", view, "MF"[number % 2]])
        with (tmp_path / "list.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows)
        return tmp_path / "list.csv"

    def test_a_file_of_embeddings_knows_what_the_manifest_did(
        self, cli, manifest, tiny_backbone, tmp_path
    ):
        model = ["--backbone", tiny_backbone, "--image-size", 32]
        assert cli("embed", manifest, *model, "--out", tmp_path / "a.npz").code == 0
        assert read_embeddings(tmp_path / "a.npz").specimens[-3:] == ("N7", "N8", "N8")
        flags = [*NJ, "--where", "sex=male", "--json"]
        direct = cli("tree", manifest, *model, "--out", tmp_path / "one", *flags).json
        stored = cli("tree", tmp_path / "a.npz", "--out", tmp_path / "two", *flags).json
        for name in ("taxa", "clades", "specimens", "undetermined", "notes", "model"):
            assert direct[name] == stored[name]
        assert (direct["specimens"], direct["undetermined"]) == (5, ["N8"])
        # Each underside is the mirror image of its upper side, and yet no copy.
        assert "duplicated" not in (tmp_path / "one/suspects.csv").read_text()

    def test_a_species_lost_to_damage_is_said_everywhere(
        self, cli, manifest, tiny_backbone, tmp_path
    ):
        damaged = ["0dorsal.png", "0ventral.png", "1dorsal.png", "1ventral.png", "2dorsal.png"]
        for name in damaged:
            (tmp_path / name).write_text("no photo")
        flags = ["--backbone", tiny_backbone, "--image-size", 32, "--skip-unreadable", *NJ]
        result = cli("tree", manifest, "--out", tmp_path / "out", *flags)
        summary = json.loads((tmp_path / "out/summary.json").read_text())
        assert (summary["unreadable"], summary["lost_species"]) == (damaged, [NAMES[0]])
        assert f"no readable photo: {NAMES[0]}" in result.stdout
        page = (tmp_path / "out/report.html").read_text()
        assert f"missing from the tree: {NAMES[0]}" in page
        assert "2dorsal.png" in page

    def test_a_wrong_value_is_refused_before_the_model_is_loaded(self, cli, manifest, tmp_path):
        flags = ["--checkpoint", tmp_path / "absent", "--where", "view=side"]
        result = cli("tree", manifest, "--out", tmp_path / "out", *flags)
        assert result.code == 2
        assert "'dorsal', 'ventral'" in " ".join(result.stderr.split())
