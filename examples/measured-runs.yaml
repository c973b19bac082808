# For `echelon calibrate`: jobs with the time of an iteration. These times are invented, to show the format.
topology: dgx-h100
jobs:
  - {name: small, model: gpt2-xl, parallel: {dp: 8}, batch: {global: 64, micro: 8}, measured: 250ms}
  - {name: wide, model: gpt3-6.7b, parallel: {tp: 2, dp: 4, zero: 1}, batch: {global: 64, micro: 2}, measured: 1.7s}
  - {name: deep, model: gpt3-6.7b, parallel: {pp: 4, dp: 2}, batch: {global: 64, micro: 2}, measured: 1.9s}
