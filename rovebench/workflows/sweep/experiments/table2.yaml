# The paper's Table 2: does a classifier learn the background?
#   rovebench classify table2 --data CROPS --out runs/table2
# CROPS holds photos with their backgrounds, and masks/.
backbone: resnet18
background_check: true
seeds: 3
published: table2
