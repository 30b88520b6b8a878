shared :
  DMLC_PS_ROOT_URI : 127.0.0.1
  DMLC_PS_ROOT_PORT : 13100
  DMLC_NUM_WORKER : 2
  DMLC_NUM_SERVER : 2
  DMLC_PS_VAN_TYPE : p3
launch :
  worker : 2
  server : 2
  scheduler : true
