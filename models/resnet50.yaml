# ResNet-50 on images of 224 x 224. `side` is that of a layer's output.
version: 1
convolutions:
  - {in: 3, out: 64, kernel: 7, side: 112}
  - {in: 64, out: 64, kernel: 1, side: 56}
  - {in: 64, out: 256, kernel: 1, side: 56}
  - {in: 256, out: 64, kernel: 1, side: 56, count: 2}
  - {in: 64, out: 64, kernel: 3, side: 56, count: 3}
  - {in: 64, out: 256, kernel: 1, side: 56, count: 3}
  - {in: 256, out: 128, kernel: 1, side: 56}
  - {in: 256, out: 512, kernel: 1, side: 28}
  - {in: 512, out: 128, kernel: 1, side: 28, count: 3}
  - {in: 128, out: 128, kernel: 3, side: 28, count: 4}
  - {in: 128, out: 512, kernel: 1, side: 28, count: 4}
  - {in: 512, out: 256, kernel: 1, side: 28}
  - {in: 512, out: 1024, kernel: 1, side: 14}
  - {in: 1024, out: 256, kernel: 1, side: 14, count: 5}
  - {in: 256, out: 256, kernel: 3, side: 14, count: 6}
  - {in: 256, out: 1024, kernel: 1, side: 14, count: 6}
  - {in: 1024, out: 512, kernel: 1, side: 14}
  - {in: 1024, out: 2048, kernel: 1, side: 7}
  - {in: 2048, out: 512, kernel: 1, side: 7, count: 2}
  - {in: 512, out: 512, kernel: 3, side: 7, count: 3}
  - {in: 512, out: 2048, kernel: 1, side: 7, count: 3}
  - {in: 2048, out: 1000}
