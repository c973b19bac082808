# Four hosts on one switch, slow enough to play for real on one machine.
hosts: [h0, h1, h2, h3]
switches: [leaf]
links:                        # Each is full duplex. `latency` is optional.
  - {between: [h0, leaf], rate: 200Mbps}
  - {between: [h1, leaf], rate: 200Mbps}
  - {between: [h2, leaf], rate: 200Mbps}
  - {between: [h3, leaf], rate: 200Mbps}
