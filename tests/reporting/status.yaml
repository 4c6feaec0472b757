time: TIME
autoscalerStatus: Running
clusterWide:
  health:
    status: Healthy
    nodeCounts:
      registered:
        total: 3
        ready: 3
        notStarted: 0
        suspended: 0
        unready:
          total: 0
          resourceUnready: 0
      longUnregistered: 0
      unregistered: 1
    lastProbeTime: 'TIME'
    lastTransitionTime: 'TIME'
  scaleUp:
    status: InProgress
    lastProbeTime: 'TIME'
    lastTransitionTime: 'TIME'
  scaleDown:
    status: CandidatesPresent
    candidates: 1
    lastProbeTime: 'TIME'
    lastTransitionTime: 'TIME'
nodeGroups:
- name: MachineDeployment/default/growing
  health:
    status: Healthy
    nodeCounts:
      registered:
        total: 0
        ready: 0
        notStarted: 0
        suspended: 0
        unready:
          total: 0
          resourceUnready: 0
      longUnregistered: 0
      unregistered: 1
    cloudProviderTarget: 1
    minSize: 0
    maxSize: 5
    lastProbeTime: 'TIME'
    lastTransitionTime: 'TIME'
  scaleUp:
    status: InProgress
    lastProbeTime: 'TIME'
    lastTransitionTime: 'TIME'
  scaleDown:
    status: NoCandidates
    lastProbeTime: 'TIME'
    lastTransitionTime: 'TIME'
- name: MachineDeployment/default/idle
  health:
    status: Healthy
    nodeCounts:
      registered:
        total: 2
        ready: 2
        notStarted: 0
        suspended: 0
        unready:
          total: 0
          resourceUnready: 0
      longUnregistered: 0
      unregistered: 0
    cloudProviderTarget: 2
    minSize: 1
    maxSize: 2
    lastProbeTime: 'TIME'
    lastTransitionTime: 'TIME'
  scaleUp:
    status: NoActivity
    lastProbeTime: 'TIME'
    lastTransitionTime: 'TIME'
  scaleDown:
    status: CandidatesPresent
    candidates: 1
    lastProbeTime: 'TIME'
    lastTransitionTime: 'TIME'
- name: MachineDeployment/default/rejecting
  health:
    status: Healthy
    nodeCounts:
      registered:
        total: 0
        ready: 0
        notStarted: 0
        suspended: 0
        unready:
          total: 0
          resourceUnready: 0
      longUnregistered: 0
      unregistered: 0
    cloudProviderTarget: 0
    minSize: 0
    maxSize: 5
    lastProbeTime: 'TIME'
    lastTransitionTime: 'TIME'
  scaleUp:
    status: Backoff
    backoffInfo:
      errorCode: apiCallError
      errorMessage: 'the API server did not accept our write: denied by policy'
    lastProbeTime: 'TIME'
    lastTransitionTime: 'TIME'
  scaleDown:
    status: NoCandidates
    lastProbeTime: 'TIME'
    lastTransitionTime: 'TIME'
problems:
- effect: CannotGrow
  reason: BackingOff
  message: 'MachineDeployment/default/rejecting cannot grow: it is backing off until
    TIME, since the API server did not accept our write: denied
    by policy.'
