format_version: 1
credit: >
  Pictures and species: the fish pages of CONABIO, Mexico's biodiversity commission. Tree: Rabosky
  et al. (2018), Nature 559, 392, from the R package megatrees.
licence: >
  None is stated for the pictures: do not pass them on. megatrees is MIT, copyright 2022 its authors.
note: >
  One picture is kept of each species in the tree, the tree is pruned to them, and the pictures are
  scaled down and laid on white.
photos:
  url: https://github.com/calonsot/peces_viejo/archive/61ee863cd1579f34d88b97d6984cd6ef9978c2c3.zip
  most_megabytes: 160
  files: imagenes/peces/{binomial}*.png
  most_per_species: 1
  checksum: sha256:ccc592e1fbe3b6bb34876ff50056272ee2b665b84815f3b6e44b9b93f0a43ae2
tree:
  url: https://raw.githubusercontent.com/daijiang/megatrees/a847aa3d90d4e885427ddc82b013073bbf14ef5c/data/tree_fish_12k.rda
  checksum: sha256:2155bd3fd3a755ceb6c719b84414b6c9733018b7f6080a571bc244c91f1676b8
  decimals: 5
shrink:
  longest_side: 448
  quality: 85
  checksum: sha256:69fc1b21df584f29fcdef2012baba805a53035ee175370634bd5944f4b28d9cc
