# Measures each leg of a matrix on GitLab, and then checks them all in one job, which needs no engine.
# On a shared runner, a scheduled `layersize clean` removes what killed jobs left.
measure:
  parallel:
    matrix:
      - PIN: [67338a157bbb, 0123456789ab]
        KIND: [agent, agent_corpus]
  script:
    - layersize measure workload.toml --pin "$PIN" --set "kind=$KIND"
  artifacts: { paths: [results], when: always }

gate:
  needs: [measure]
  when: always
  script:
    - layersize report results/*.json --against apn/task.py --format markdown >sizing.md
    - layersize check results/*.json --against apn/task.py
      --expect pin=67338a157bbb,0123456789ab --expect kind=agent,agent_corpus
  artifacts: { paths: [sizing.md], when: always }
