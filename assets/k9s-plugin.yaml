# Shift-H in k9s opens the selected HelmRelease or Helm release in hrtop.
# Copy this file into k9s's plugins folder, usually ~/.config/k9s/plugins/.
plugins:
  hrtop:
    shortCut: Shift-H
    description: Open in hrtop
    scopes:
      - helmreleases
      - helm
    command: hrtop
    background: false
    args:
      - open
      - $NAME
      - -n
      - $NAMESPACE
      - --context
      - $CONTEXT
