<?xml version="1.0" encoding="UTF-8"?>
<!--
  For the driver's process:  export FASTRTPS_DEFAULT_PROFILES_FILE=THIS_FILE
  Fast DDS gives each process 512 kB of shared memory. A larger best-effort message, such as a
  colour frame or a burst of events, overwrites itself there. This gives it 16 MiB.
  A node that starts later may not find the driver until that next announces itself, which by
  default takes up to 3 s. This makes it a quarter of a second.
  The driver then talks to this computer alone. An open transport here would put the camera on the
  network even with ROS_LOCALHOST_ONLY=1, as ROS adds its own transports to those of this file.
-->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>roomy_memory</transport_id>
      <type>SHM</type>
      <segment_size>16777216</segment_size>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>loopback</transport_id>
      <type>UDPv4</type>
      <maxInitialPeersRange>32</maxInitialPeersRange>
      <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="evseg_driver" is_default_profile="true">
    <rtps>
      <builtin>
        <discovery_config>
          <leaseAnnouncement><sec>0</sec><nanosec>250000000</nanosec></leaseAnnouncement>
        </discovery_config>
        <initialPeersList>
          <locator><udpv4><address>127.0.0.1</address></udpv4></locator>
        </initialPeersList>
      </builtin>
      <userTransports>
        <transport_id>roomy_memory</transport_id>
        <transport_id>loopback</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
