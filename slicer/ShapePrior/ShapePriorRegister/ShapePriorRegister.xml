<?xml version="1.0" encoding="utf-8"?>
<executable>
  <category>Shape Prior</category>
  <title>Shape Prior Register</title>
  <description>Align two volumes, rigidly or not.</description>
  <version>0.16.0</version>
  <documentation-url></documentation-url>
  <license>BSD-3-Clause</license>
  <contributor>The napari-shapeprior developers</contributor>
  <parameters>
    <label>Input</label>
    <description>What to align.</description>
    <image>
      <name>fixed</name>
      <label>Fixed volume</label>
      <description>It stays still.</description>
      <channel>input</channel>
      <index>0</index>
    </image>
    <image>
      <name>moving</name>
      <label>Moving volume</label>
      <description>It is brought into line.</description>
      <channel>input</channel>
      <index>1</index>
    </image>
    <string-enumeration>
      <name>model</name>
      <longflag>model</longflag>
      <label>Model</label>
      <description>How freely the volume may move.</description>
      <default>deformable</default>
      <element>rigid</element>
      <element>affine</element>
      <element>deformable</element>
    </string-enumeration>
  </parameters>
  <parameters>
    <label>Output</label>
    <description>Choose either or both.</description>
    <image reference="fixed">
      <name>warped</name>
      <longflag>warped</longflag>
      <label>Registered volume</label>
      <description>The moving volume on the fixed grid.</description>
      <channel>output</channel>
    </image>
    <transform fileExtensions=".h5" reference="moving">
      <name>transform</name>
      <longflag>transform</longflag>
      <label>Transform</label>
      <description>Apply it to anything in the space of the moving volume.</description>
      <channel>output</channel>
    </transform>
    <string>
      <name>summary</name>
      <label>Summary</label>
      <description>How the run went.</description>
      <channel>output</channel>
    </string>
  </parameters>
  <parameters advanced="true">
    <label>Advanced</label>
    <description>Rarely needed.</description>
    <double>
      <name>smoothness</name>
      <longflag>smoothness</longflag>
      <label>Smoothness</label>
      <description>1 follows fine differences and 30 only broad ones. 0 tries both.</description>
      <default>0</default>
      <constraints>
        <minimum>0</minimum>
        <maximum>100</maximum>
        <step>0.1</step>
      </constraints>
    </double>
    <image type="label">
      <name>fixedMask</name>
      <longflag>fixedMask</longflag>
      <label>Fixed mask</label>
      <description>Only these voxels count.</description>
      <channel>input</channel>
    </image>
    <image type="label">
      <name>movingMask</name>
      <longflag>movingMask</longflag>
      <label>Moving mask</label>
      <description>Only these voxels count.</description>
      <channel>input</channel>
    </image>
    <point coordinateSystem="lps" multiple="true">
      <name>fixedPoints</name>
      <longflag>fixedPoints</longflag>
      <label>Fixed landmarks</label>
      <description>Points on the fixed volume.</description>
    </point>
    <point coordinateSystem="lps" multiple="true">
      <name>movingPoints</name>
      <longflag>movingPoints</longflag>
      <label>Moving landmarks</label>
      <description>The matching points, in the same order.</description>
    </point>
  </parameters>
</executable>
