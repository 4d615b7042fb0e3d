format_version: 1
credit: >
  Pictures, labels and tree: Agathe Puissant's repository Correlation_tail_colour_evolution,
  doi:10.5281/zenodo.7665032.
licence: >
  None is stated: do not pass the pictures, the labels or the tree on.
note: The tree is pruned to the species with pictures, and the pictures are laid on white.
photos:
  url: https://github.com/AgathePuissant/Correlation_tail_colour_evolution/archive/06861c011e6f792aff205e7cb63b26fccf475197.zip
  most_megabytes: 120
  files: thumbnails/{specimen}{view}.png
  views: {D: dorsal, V: ventral}
  checksum: sha256:92a8d46b495e555f23b77435e4b904e75f9e40a7e9d736698a815b5228c9eca8
labels:
  file: data/data_photos.csv
  encoding: latin-1
  specimen: id
  species: [Genre, sp]
  sex: SEXE
  sexes: {Ind: unknown}
tree:
  file: data/Papilionidae_MCC_clean.tre
  decimals: 5
shrink:
  longest_side: 200
  quality: 85
  checksum: sha256:d675504e400bd9fe41f5766d880c64a3a78b98ca960e4886c9095077c0fd2fe5
