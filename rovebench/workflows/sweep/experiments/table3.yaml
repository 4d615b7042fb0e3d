# The paper's Table 3: classification by species and by genus.
#   rovebench classify table3 --out runs/table3
data: rove-tree-11
backbone: [resnet18, resnet50, efficientnet_b0]
rank: [species, genus]
seeds: 3
published: table3
