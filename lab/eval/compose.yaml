services:
  default:
    image: layersize-test:eval
    x-local: true
    init: true
    command: tail -f /dev/null
    network_mode: none
    mem_limit: 1g
