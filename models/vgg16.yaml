# VGG-16 on images of 224 x 224. `side` is that of a layer's output.
version: 1
convolutions:
  - {in: 3, out: 64, kernel: 3, side: 224}
  - {in: 64, out: 64, kernel: 3, side: 224}
  - {in: 64, out: 128, kernel: 3, side: 112}
  - {in: 128, out: 128, kernel: 3, side: 112}
  - {in: 128, out: 256, kernel: 3, side: 56}
  - {in: 256, out: 256, kernel: 3, side: 56, count: 2}
  - {in: 256, out: 512, kernel: 3, side: 28}
  - {in: 512, out: 512, kernel: 3, side: 28, count: 2}
  - {in: 512, out: 512, kernel: 3, side: 14}
  - {in: 512, out: 512, kernel: 3, side: 14, count: 2}
  - {in: 25088, out: 4096}
  - {in: 4096, out: 4096}
  - {in: 4096, out: 1000}
