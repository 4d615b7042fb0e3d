format_version: 1
credit: >
  Photos and species: Korsch, Bodesheim and Denzler (University of Jena), who ask you to cite "Deep
  Learning Pipeline for Automated Visual Moth Monitoring", INFORMATIK 2021,
  doi:10.18420/informatik2021-036. Tree: Wright and colleagues (Wellcome Sanger Institute),
  "Chromosome evolution in Lepidoptera", 2023.
licence: >
  None is stated for the photos: do not pass them on. The tree is MIT, copyright 2023 Charlotte
  Wright.
note: >
  Six synonym matches and the families are model-labelled, and were not checked by a taxonomist.
  Only species in the tree are kept, the tree is pruned to them, and the photos are scaled down.
photos:
  url: https://github.com/cvjena/eu-moths-dataset/archive/fecaa386f294d9e8dbd22d1fd00c08fd4a4762a0.zip
  most_megabytes: 400
  files: images/{species}/*.jpg
  checksum: sha256:525e9139fbaf2e77da529696892b114c4eaae2be6734996d38cec0dea95ff28e
tree:
  url: https://raw.githubusercontent.com/charlottewright/Chromosome_evolution_Lepidoptera_MS/61176bc94f1b927431ad285bf79f4b677622a163/1_genomes/phylogeny_210Leps_5Trichop.treefile
  checksum: sha256:103c9bf153af1a3cb02fa892865bba4d711e5f8624a8d4551ee68e9bc5db7363
  synonyms:
    Agrochola_lunosa: Omphaloscelis_lunosa
    Deltote_pygarga: Protodeltote_pygarga
    Eilema_depressa: Eilema_depressum
    Ennomos_fuscantaria: Ennomos_fuscantarius
    Ptilodon_capucina: Ptilodon_capucinus
    Sunira_circellaris: Agrochola_circellaris
  families:
    Drepanidae: [Habrosyne_pyritoides, Watsonalla_binaria]
    Erebidae: [Laspeyria_flexula, Lymantria_monacha]
    Geometridae: [Agriopis_aurantiaria, Idaea_aversata]
    Noctuidae: [Acronicta_aceris, Autographa_gamma]
    Notodontidae: [Notodonta_dromedarius, Phalera_bucephala]
    Sphingidae: [Deilephila_porcellus, Mimas_tiliae]
shrink:
  longest_side: 320
  quality: 88
  optimize: true
  checksum: sha256:53353a179e0ed439a8e4b70b333212619507be2ebe68790e92e5db377a377b5e
