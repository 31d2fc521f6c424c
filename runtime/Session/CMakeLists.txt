sn_add_library(SNSession
  SOURCES DeviceMemory.cpp ErrorReplay.cpp Explainer.cpp Hyperparameters.cpp LazyMemory.cpp
          NodePresence.cpp PackedWeights.cpp Replicas.cpp Reporter.cpp SavedState.cpp
          SectionEnergy.cpp SectionFigures.cpp Session.cpp Shards.cpp StepOrder.cpp
          ValueEngine.cpp
  PUBLIC SNSystem SNProfile
  PRIVATE SNNode)
