name: runparity
description: >-
  Runs your cases on ML runtimes, compares with the last run, and fails while a failure is unexpected
  or a runner is missing.

inputs:
  arguments:
    description: Suites or files of cases, and options, as for `runparity nightly`. Quote a word that has spaces.
    default: smoke
  extras:
    description: The toolchains to install, such as `executorch,iree`.
    default: runtimes
  name:
    description: Tells apart the histories and reports of several uses in one repository.
    default: runparity

outputs:
  site:
    description: The folder of the HTML reports.
    value: ${{ runner.temp }}/runparity/${{ inputs.name }}/site

runs:
  using: composite
  steps:
    - name: Install runparity, keeping any torch that is there
      shell: bash
      env:
        EXTRAS: ${{ inputs.extras }}
      run: |
        torch=$(python -m pip list --format=freeze | grep '^torch==' || true)
        python -m pip install "$GITHUB_ACTION_PATH${EXTRAS:+[$EXTRAS]}" ${torch:+"$torch"}
    - name: Restore the compiled artifacts and the earlier runs
      uses: actions/cache/restore@v5
      with:
        path: |
          ${{ runner.temp }}/runparity/${{ inputs.name }}/cache
          ${{ runner.temp }}/runparity/${{ inputs.name }}/history
        key: ${{ inputs.name }}/${{ runner.os }}/${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: ${{ inputs.name }}/${{ runner.os }}/
    - name: Run, and compare with the last run
      id: run
      shell: bash
      env:
        ARGUMENTS: ${{ inputs.arguments }}
        NIGHTLY_DIR: ${{ runner.temp }}/runparity/${{ inputs.name }}
        RUNPARITY_CACHE_DIR: ${{ runner.temp }}/runparity/${{ inputs.name }}/cache
      # Python splits the words, so nothing that they hold is run. With exec, signals reach the night.
      run: |
        exec python -P - <<'END'
        import os, re, shlex, sys

        text = os.environ["ARGUMENTS"].replace("\\\n", " ")
        # An apostrophe between two letters, as in ann's_cases.py, is no quote.
        text = re.sub(r"(?<=\w)'(?=\w)", "\0", text)
        try:
            words = [word.replace("\0", "'") for word in shlex.split(text)]
        except ValueError:
            print("::error::The input `arguments` has a quote that is not closed, or ends in a "
                  "backslash. Put double quotes around a word that ends in an apostrophe.")
            sys.exit(2)
        night = [sys.executable, "-P", "-m", "runparity", "nightly", *(words or ["smoke"])]
        os.execv(sys.executable, night)
        END
    - name: Write the job's summary
      if: ${{ !cancelled() && steps.run.outcome != 'skipped' }}
      shell: bash
      env:
        SITE: ${{ runner.temp }}/runparity/${{ inputs.name }}/site
      run: |
        for page in "$SITE"/*/latest/matrix.md; do
          if [ -f "$page" ]; then cat "$page" >>"$GITHUB_STEP_SUMMARY"; fi
        done
    - name: Keep the compiled artifacts and this run
      if: ${{ !cancelled() && steps.run.outcome != 'skipped' }}
      uses: actions/cache/save@v5
      with:
        path: |
          ${{ runner.temp }}/runparity/${{ inputs.name }}/cache
          ${{ runner.temp }}/runparity/${{ inputs.name }}/history
        key: ${{ inputs.name }}/${{ runner.os }}/${{ github.run_id }}-${{ github.run_attempt }}
    - name: Upload the reports
      if: ${{ !cancelled() && steps.run.outcome != 'skipped' }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.name }}
        path: ${{ runner.temp }}/runparity/${{ inputs.name }}/site
        if-no-files-found: ignore
        overwrite: true
