shared :
  DMLC_PS_ROOT_URI : 127.0.0.1
  DMLC_PS_ROOT_PORT : 13101
  DMLC_NUM_WORKER : 4
  DMLC_NUM_SERVER : 2
launch :
  worker : 2
  server : 1
  scheduler : true
