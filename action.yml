name: snapcache
description: Installs snapcache, shares its cache between jobs, and reports the time that it saved.

inputs:
  step:
    description: >-
      `start` before the build, and `finish` after it, which writes the summary and saves GitHub's
      cache. All other inputs belong to `start`.
    default: start
  remote:
    description: The team cache's URL. Without one, here or in SNAPCACHE_REMOTE, GitHub's cache is used.
    default: ""
  token:
    description: The token of a `snapcache serve`.
    default: ""
  signing-key:
    description: The key that signs uploads, and checks downloads.
    default: ""
  write:
    description: Whether this job adds to the shared cache; `true`, `false` or `auto`.
    default: auto
  namespaces:
    description: >-
      Whether to lift Ubuntu's restriction of user namespaces with sudo; `true`, `false`, or `auto`
      for runners that GitHub hosts.
    default: auto
  max-size:
    description: The most that one job keeps in GitHub's cache.
    default: 2GiB
  python:
    description: The Python that runs snapcache, 3.11 or later.
    default: python3

outputs:
  hits:
    description: After `finish`, the number of runs that were replayed.
    value: ${{ steps.summary.outputs.hits }}
  ran:
    description: After `finish`, the number of runs that were not.
    value: ${{ steps.summary.outputs.ran }}
  saved-seconds:
    description: After `finish`, the time saved.
    value: ${{ steps.summary.outputs.saved-seconds }}

# Inputs reach a shell only as variables, so that no text in them can become a command.
runs:
  using: composite
  steps:
    - name: Install snapcache
      if: inputs.step != 'finish'
      shell: bash
      env:
        INPUT_STEP: ${{ inputs.step }}
        INPUT_PYTHON: ${{ inputs.python }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action/steps.sh" install

    - name: Allow user namespaces
      if: inputs.step != 'finish'
      shell: bash
      env:
        INPUT_NAMESPACES: ${{ inputs.namespaces }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action/steps.sh" namespaces

    - name: Choose the shared cache
      id: choice
      if: inputs.step != 'finish'
      shell: bash
      env:
        INPUT_REMOTE: ${{ inputs.remote }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_SIGNING_KEY: ${{ inputs.signing-key }}
        INPUT_WRITE: ${{ inputs.write }}
        INPUT_MAX_SIZE: ${{ inputs.max-size }}
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
        JOB_INDEX: ${{ strategy.job-index }}
      run: bash "$GITHUB_ACTION_PATH/scripts/action/steps.sh" choose

    - name: Fetch GitHub's cache
      if: steps.choice.outputs.key != ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.choice.outputs.archive }}
        key: ${{ steps.choice.outputs.key }}
        restore-keys: ${{ steps.choice.outputs.prefix }}

    - name: Import its records
      if: steps.choice.outputs.key != ''
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/scripts/action/steps.sh" import

    - name: Write the summary
      id: summary
      if: inputs.step == 'finish'
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/scripts/action/steps.sh" summary

    - name: Export the records
      id: export
      if: inputs.step == 'finish' && steps.summary.outputs.ran != '0'
      shell: bash
      run: bash "$GITHUB_ACTION_PATH/scripts/action/steps.sh" export

    - name: Save GitHub's cache
      if: steps.export.outputs.key != ''
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.export.outputs.archive }}
        key: ${{ steps.export.outputs.key }}
