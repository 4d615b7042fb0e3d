import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovebench.data.opening import read_dataset
from rovebench.data.reading.survey import survey_dataset
from rovebench.data.reading.taxonomy import taxonomy_tree
from rovebench.embeddings import Embeddings
from rovebench.errors import InputError
from rovebench.phylo.posterior.settings import InferenceSettings
from rovebench.protocols import PAPER_2022, STANDARD_1
from rovebench.scores.evaluation import evaluate

BY_GENUS = """genus,tribe,subfamily
Aus,Aini,Ainae
Bus,Aini,Ainae
Cus,Cini,Cinae
Dus,Cini,Cinae
Eus,Eini,Cinae
Fus,Eini,Cinae
"""


def clades(tree):
    inner = tree.membership()[len(tree.taxa) :]
    return {frozenset(np.array(tree.taxa)[row].tolist()) for row in inner}


@pytest.fixture
def stating(clean):
    def write(settings, taxonomy=BY_GENUS):
        (clean / "dataset.yaml").write_text(settings)
        (clean / "taxonomy.csv").write_text(taxonomy)
        return clean

    return write


def test_a_taxonomy_changes_nothing_until_it_is_asked_for(clean, stating):
    (clean / "phylogeny.nwk").unlink()
    before = read_dataset(clean).fingerprint
    survey = survey_dataset(stating("", BY_GENUS + "Fus,Eini,Ainae"))
    assert (survey.dataset.fingerprint, survey.problems.warnings) == (before, [])


def test_the_moths_keep_their_fingerprint(shared):
    fingerprint = read_dataset(shared / "data/eu_moths").fingerprint
    assert fingerprint == "47fa0305a9fb32b2eae15414b2f37b046edac8c07f70a161531e3ed16ff9d67d"


def test_masks_are_no_species(clean, write_photos):
    before = read_dataset(clean).fingerprint
    survey = survey_dataset(write_photos(clean, ["Masks/Aus_a", "preparation"]))
    assert (survey.dataset.fingerprint, survey.problems.warnings) == (before, [])


class TestSplitByTaxon:
    @pytest.mark.parametrize(
        "settings",
        [
            "split:\n  train: Eini\n  val: Cini\n  test: Ainae",
            "Split:\n  Validation: cus, DUS\n  test:\n  - aini\n",
            "split: {train: Cinae, val: [Cus a, Cus_b, Dus], test: Aus; Bus}",
        ],
    )
    def test_each_species_follows_its_lowest_named_taxon(self, stating, twelve, settings):
        splits = read_dataset(stating(settings)).splits
        assert [*splits["test"], *splits["val"], *splits["train"]] == twelve
        assert list(map(len, splits.values())) == [4, 4, 4]

    def test_a_missing_validation_split_comes_from_training(self, stating, twelve):
        splits = read_dataset(stating("split:\n  test: Eini")).splits
        assert splits["test"] == tuple(twelve[8:])
        assert {splits["val"], splits["train"]} == {tuple(twelve[:4]), tuple(twelve[4:8])}

    @pytest.mark.parametrize(
        ("split", "warned"),
        [("val: Cini", True), ("train: Cinae, val: Cini", True), ("val: [Cini, Dus]", False)],
    )
    def test_a_blank_rank_is_named(self, stating, split, warned):
        table = BY_GENUS.replace("Dus,Cini", "Dus,")
        survey = survey_dataset(stating(f"split: {{test: Ainae, {split}}}", table))
        assert ("Dus_a (no tribe; now in train)" in str(survey.problems.warnings)) == warned

    def test_the_real_subfamilies(self, shared, tmp_path, write_photos):
        table = (shared / "data/rove_tree_11/genera.csv").read_text()
        genera = [row["genus"] for row in csv.DictReader(table.splitlines())]
        write_photos(tmp_path, [f"{genus}_sp" for genus in genera], count=1)
        (tmp_path / "taxonomy.csv").write_text(table)
        (tmp_path / "dataset.yaml").write_text("split: {val: Paederinae, test: Xantholininae}")
        assert list(map(len, read_dataset(tmp_path).splits.values())) == [21, 14, 9]

    @pytest.mark.parametrize(
        ("settings", "message"),
        [
            ("split: {test: Ainea}", r"belongs to Ainea\. Did you mean Ainae"),
            ("split: {test: Aini, val: aini}", "in both test and val"),
            ("split: {test: Aini, train: Cini}", "No split has Eus_a"),
            ("split: {test: Aini, val: Ainae}", "No species is left for val"),
            ("split: {test: Aini, test: Cini}", "set twice"),
            ("split: {dev: Aini}", "'dev' is no split"),
            ("split: {test: }", "not a list of taxa"),
            ("split: {test: &a [*a]}", "not a list of taxa"),
            ("split: subfamily", "name the taxa of each split"),
            ("split:\ntest: Aini", "belongs, indented, under"),
        ],
    )
    def test_faults(self, stating, settings, message):
        with pytest.raises(InputError, match=message):
            read_dataset(stating(settings))


class TestTreeFromTaxonomy:
    @pytest.mark.parametrize(
        "table",
        [
            BY_GENUS,
            "Beetles;;\n\nSub-family;GENUS;Tribe;Order\n"
            "Ainae;Aus;Aini;1\n;Bus;aini;2\nCinae;Cus;Cini;3\nNA;Dus;Cini;4\n"
            "cinae;Eus;Eini;5\nincertae sedis;Fus;Eini;6\nZinae;Zus;Zini;7",
        ],
    )
    def test_taxa_become_clades(self, stating, table):
        survey = survey_dataset(stating("tree: taxonomy", table))
        names = {"".join(sorted(genus[0] for genus in clade)) for clade in clades(survey.reference)}
        assert names == {"AB", "CD", "EF", "CDEF", "ABCDEF"}
        assert "phylogeny.nwk is not used" in survey.problems.warnings[0]

    def test_without_genera_the_leaves_are_species_and_gaps_are_reported(self, stating, twelve):
        rows = [f"{name},{'XYZ'[at // 4]}idae" for at, name in enumerate(twelve[:11])]
        survey = survey_dataset(stating("tree: taxonomy", "\n".join(["species,family", *rows])))
        groups = twelve[:4], twelve[4:8], twelve[8:11], twelve[:11]
        assert clades(survey.reference) == set(map(frozenset, groups))
        assert "Fus_b" in " ".join(survey.problems.warnings)

    @pytest.mark.parametrize(
        ("table", "message"),
        [
            (
                BY_GENUS.replace("Fus,Eini,Cinae", "Fus,Eini,Ainae"),
                "Eini is put in Ainae and Cinae",
            ),
            ("species,genus\nAus_a,Aus", "No species is placed above its genus"),
        ],
    )
    def test_faults(self, stating, table, message):
        with pytest.raises(InputError, match=f"taxonomy.csv.*{message}"):
            read_dataset(stating("tree: taxonomy", table))

    def test_a_blank_rank_is_named(self, stating):
        def warnings(table):
            return str(survey_dataset(stating("tree: taxonomy", table)).problems.warnings)

        assert "has no" not in warnings(BY_GENUS)
        assert ": Eini has no subfamily." in warnings(BY_GENUS.replace("Eini,Cinae", "Eini,"))

    def test_the_table_must_be_there(self, clean):
        (clean / "dataset.yaml").write_text("tree: taxonomy")
        with pytest.raises(InputError, match=r"no taxonomy\.csv"):
            read_dataset(clean)

    @given(st.sets(st.text("abc", min_size=4, max_size=4), min_size=2))
    def test_the_clades_are_exactly_the_taxa(self, codes):
        ranks = {"genus": 4, "tribe": 3, "family": 2, "order": 1}
        lineages = {f"{c} x": {rank: c[:n] for rank, n in ranks.items()} for c in codes}
        taxa = {frozenset(o for o in codes if o[:n] == c[:n]) for c in codes for n in range(4)}
        assert clades(taxonomy_tree(lineages)) == {taxon for taxon in taxa if len(taxon) > 1}


def test_a_genus_level_reference_is_scored_through_the_tables_genera(tmp_path, write_photos):
    names = [f"bird {number:02}" for number in range(24)]
    write_photos(tmp_path, names)
    rows = "".join(f"{name},G{at // 2}\n" for at, name in enumerate(names))
    (tmp_path / "taxonomy.csv").write_text("species,genus\n" + rows)
    quartets = [f"((G{n},G{n + 1}),(G{n + 2},G{n + 3}))" for n in (0, 4, 8)]
    (tmp_path / "phylogeny.nwk").write_text(f"({','.join(quartets)});")
    (tmp_path / "dataset.yaml").write_text("split:\n  test: G0, G1, G2, G3")
    dataset = read_dataset(tmp_path)
    labels = tuple(photo.species for photo in dataset.photos_of("test"))
    places = np.repeat([0.0, 0.1, 1, 1.1, 10, 10.1, 11, 11.1], 2)
    embeddings = Embeddings(np.stack([places, -places], axis=1), labels)
    for protocol, taxa in [(STANDARD_1, ["G0", "G1", "G2", "G3"]), (PAPER_2022, names[:8])]:
        result = evaluate(
            embeddings,
            dataset.reference,
            protocol=protocol,
            inference=InferenceSettings(engine="upgma"),
            genera=dataset.genera,
        )
        assert (sorted(result.scored_tree.taxa), result.scores["align"]) == (taxa, 0)
