# The paper's Table 4: the seven losses on Rove-Tree-11.
#   rovebench run table4 --out runs/table4
data: rove-tree-11
protocol: paper-2022
backbone: resnet50.tv_in1k
precision: fp32
seeds: 5
published: table4
