# Two racks of four hosts. Each rack's uplink has half the rate of its hosts together.
hosts: [h0, h1, h2, h3, h4, h5, h6, h7]
switches: [leaf0, leaf1, spine]
links:
  - {between: [h0, leaf0], rate: 100Gbps, latency: 1us}
  - {between: [h1, leaf0], rate: 100Gbps, latency: 1us}
  - {between: [h2, leaf0], rate: 100Gbps, latency: 1us}
  - {between: [h3, leaf0], rate: 100Gbps, latency: 1us}
  - {between: [h4, leaf1], rate: 100Gbps, latency: 1us}
  - {between: [h5, leaf1], rate: 100Gbps, latency: 1us}
  - {between: [h6, leaf1], rate: 100Gbps, latency: 1us}
  - {between: [h7, leaf1], rate: 100Gbps, latency: 1us}
  - {between: [leaf0, spine], rate: 200Gbps, latency: 2us}
  - {between: [leaf1, spine], rate: 200Gbps, latency: 2us}
